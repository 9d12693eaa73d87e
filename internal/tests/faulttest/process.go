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

	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// process is a child, seen from the test.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	orders *json.Encoder // for one goroutine at a time
	exited chan struct{}
	log    bytes.Buffer // complete once exited is closed
}

// start runs the test binary again, and has it killed when the test ends.
// It passes each line of the child's output to note.
func start[R child.Event | child.Answer](t *testing.T, p *process, config child.Config, note func(R)) {
	*p = process{t: t, cmd: exec.Command(queuetest.Must(os.Executable())(t)), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(),
		child.Variable+"="+string(queuetest.Must(json.Marshal(config))(t)), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	p.cmd.Stderr = &p.log
	// If the test dies while the child is frozen, the kernel hangs up on the orphaned group.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.orders = json.NewEncoder(queuetest.Must(p.cmd.StdinPipe())(t))
	lines := json.NewDecoder(queuetest.Must(p.cmd.StdoutPipe())(t))
	require.NoError(t, p.cmd.Start())

	go func() {
		defer close(p.exited)
		for {
			var line R
			if lines.Decode(&line) != nil {
				break
			}
			note(line)
		}
		_ = p.cmd.Wait() // stop and kill look at ProcessState
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill() // fails only if it has gone already
		<-p.exited
		if log := p.log.Bytes(); t.Failed() && len(log) > 0 {
			t.Logf("process %d logged:\n%s", p.cmd.Process.Pid, log[max(0, len(log)-4000):])
		}
	})
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(sig), "the process has ended by itself")
}

// freeze returns once every thread has stopped.
func (p *process) freeze() {
	p.t.Helper()
	p.signal(syscall.SIGSTOP)
	var status syscall.WaitStatus
	_, err := syscall.Wait4(p.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	require.NoError(p.t, err)
	require.False(p.t, status.Exited(), "the process has ended by itself")
}

func (p *process) kill() {
	p.t.Helper()
	p.signal(syscall.SIGKILL)
	<-p.exited
	require.False(p.t, p.cmd.ProcessState.Exited(), "the process has ended by itself")
}

// consumer is a process that runs the queue.
type consumer struct {
	process
	lease time.Duration
	proxy *Proxy // nil if it connects directly
}

// stop has Run return, so every result of the consumer has been dealt with.
func (c *consumer) stop() {
	c.t.Helper()
	c.signal(syscall.SIGTERM)
	select {
	case <-c.exited:
	case <-time.After(queuetest.Patience):
		require.FailNow(c.t, "Run did not return")
	}
	require.Zero(c.t, c.cmd.ProcessState.ExitCode(), "the consumer's exit code")
}

// KillWhileOpening starts a process that opens the queue at an address, and kills it once isMidway.
func KillWhileOpening(t *testing.T, address string, isMidway func() bool) {
	t.Helper()
	var p process
	start(t, &p, child.Config{Address: address, Producer: true}, func(child.Answer) {})
	queuetest.Await(t, "Open is midway", isMidway)
	p.kill()
}
