//go:build unix

package faulttest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// shortLease is for a consumer whose items a test waits to see taken over. A
	// busy machine may cost it a lease too, so what it runs may run again.
	shortLease = 2 * time.Second

	// longLease outlasts a test, so what such a consumer runs must not run again.
	longLease = time.Hour
)

// consumer is a consumer process, seen from the test.
type consumer struct {
	t      *testing.T
	lease  time.Duration
	proxy  *proxy // nil if it connects directly
	cmd    *exec.Cmd
	orders *json.Encoder // guarded by the ledger's lock
	exited chan struct{}
	log    bytes.Buffer // complete once exited is closed
}

func startConsumer(t *testing.T, ledger *ledger, to endpoint, via *proxy, lease time.Duration) *consumer {
	config, err := json.Marshal(childConfig{Endpoint: to, Lease: lease})
	require.NoError(t, err)
	program, err := os.Executable()
	require.NoError(t, err)

	c := &consumer{t: t, lease: lease, proxy: via, cmd: exec.Command(program), exited: make(chan struct{})}
	c.cmd.Env = append(os.Environ(), childVariable+"="+string(config), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	c.cmd.Stderr = &c.log
	// If the test dies while the child is frozen, the kernel hangs up on the orphaned group.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := c.cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := c.cmd.StdoutPipe()
	require.NoError(t, err)
	c.orders = json.NewEncoder(stdin)
	require.NoError(t, c.cmd.Start())

	go func() {
		defer close(c.exited)
		for events := json.NewDecoder(stdout); ; {
			var e event
			if events.Decode(&e) != nil {
				break
			}
			ledger.note(c, e)
		}
		_ = c.cmd.Wait() // stop and kill look at ProcessState
	}()
	t.Cleanup(func() {
		_ = c.cmd.Process.Kill() // fails only if it has gone already
		<-c.exited
		if log := c.log.Bytes(); t.Failed() && len(log) > 0 {
			t.Logf("consumer %d logged:\n%s", c.cmd.Process.Pid, log[max(0, len(log)-4000):])
		}
	})
	return c
}

func (c *consumer) signal(sig syscall.Signal) {
	c.t.Helper()
	require.NoError(c.t, c.cmd.Process.Signal(sig), "the consumer has ended by itself")
}

func (c *consumer) kill() {
	c.t.Helper()
	c.signal(syscall.SIGKILL)
	<-c.exited
	require.False(c.t, c.cmd.ProcessState.Exited(), "the consumer has ended by itself")
}

// stop has Run return, so every result of the consumer has been dealt with.
func (c *consumer) stop() {
	c.t.Helper()
	c.signal(syscall.SIGTERM)
	select {
	case <-c.exited:
	case <-time.After(patience):
		require.FailNow(c.t, "Run did not return")
	}
	require.Zero(c.t, c.cmd.ProcessState.ExitCode(), "the consumer's exit code")
}
