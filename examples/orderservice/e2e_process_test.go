package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var patience = flag.Duration("patience", time.Minute, "longest wait for any one condition")

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "orderservice")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "orderservice")
	m.Run()
}

// build compiles the service, with the race detector if the tests have it.
var build = sync.OnceValues(func() ([]byte, error) {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	return exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", binary, ".").CombinedOutput()
})

func command(t *testing.T, args ...string) *exec.Cmd {
	output, err := build()
	require.NoError(t, err, "%s", output)
	return exec.CommandContext(t.Context(), binary, args...)
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(*patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		require.False(t, time.Now().After(deadline), "timed out waiting for %s", what)
		time.Sleep(pause)
	}
}

// event is a line of the service's log.
type event struct {
	Time                          time.Time
	Msg, Addr, Task, Order, Error string
	Orders                        int
}

// process is one run of the real binary.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	addr    string
	exited  chan struct{}
	exitErr error

	mu     sync.Mutex
	events map[string][]event // by message
	stray  []string           // lines that are not JSON: a panic or a race report
}

func startProcess(t *testing.T, args ...string) *process {
	p := &process{t: t, exited: make(chan struct{}), events: map[string][]event{}}
	p.cmd = command(t, append([]string{"-addr", "127.0.0.1:0", "-log", "debug"}, args...)...)
	log, err := p.cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	go func() {
		p.record(log)
		p.exitErr = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		assert.Empty(t, strings.Join(p.stray, "\n"))
		assert.Empty(t, p.logged("exiting"))
	})
	p.addr = p.waitForLog("listening").Addr
	return p
}

func (p *process) record(log io.Reader) {
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var e event
		err := json.Unmarshal(lines.Bytes(), &e)
		p.mu.Lock()
		if err != nil {
			p.stray = append(p.stray, lines.Text())
		} else {
			p.events[e.Msg] = append(p.events[e.Msg], e)
		}
		p.mu.Unlock()
	}
}

func (p *process) logged(msg string) []event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.events[msg]
}

func (p *process) waitForLog(msg string) event {
	p.t.Helper()
	waitFor(p.t, "the log line "+msg, func() bool { return len(p.logged(msg)) > 0 })
	return p.logged(msg)[0]
}

// kill is kill -9. It returns once the whole log has been read.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails if it has exited already
	<-p.exited
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

var client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// reply has status 0 if no whole answer came, in which case anything may have happened.
type reply struct {
	status int
	body   string
	order  order
}

func (p *process) call(method, path, body string) reply {
	request, err := http.NewRequest(method, "http://"+p.addr+path, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	response, err := client.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{body: err.Error()}
	}
	r := reply{status: response.StatusCode, body: string(data)}
	if r.status < http.StatusBadRequest && strings.HasPrefix(path, "/orders") {
		assert.NoError(p.t, json.Unmarshal(data, &r.order))
	}
	return r
}

func (p *process) place(payWithin, remindBefore time.Duration) reply {
	return p.call(http.MethodPost, "/orders", fmt.Sprintf(`{"pay_within":"%v","remind_before":"%v"}`, payWithin, remindBefore))
}

func (p *process) pay(id string) reply { return p.call(http.MethodPost, "/orders/"+id+"/pay", "") }

func (p *process) extend(id string, payWithin time.Duration) reply {
	return p.call(http.MethodPost, "/orders/"+id+"/extend", fmt.Sprintf(`{"pay_within":"%v"}`, payWithin))
}

func (p *process) show(id string) order {
	return p.must(http.StatusOK, p.call(http.MethodGet, "/orders/"+id, ""))
}

func (p *process) must(status int, r reply) order {
	p.t.Helper()
	require.Equal(p.t, status, r.status, r.body)
	return r.order
}

func (p *process) waitUntilClosed(id string) order {
	p.t.Helper()
	waitFor(p.t, "the order to close", func() bool { return p.show(id).Status == "closed" })
	return p.show(id)
}

func (p *process) metric(name string) float64 {
	p.t.Helper()
	r := p.call(http.MethodGet, "/metrics", "")
	p.must(http.StatusOK, r)
	_, rest, found := strings.Cut(r.body, "\n"+name+" ")
	require.True(p.t, found, "no metric %s", name)
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	require.NoError(p.t, err)
	return value
}
