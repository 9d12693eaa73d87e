package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/queuetest"
	"github.com/delayqueue/delayqueue/internal/redistest"
)

// serviceVariable makes the test binary run as the service.
const serviceVariable = "ORDERSERVICE_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(serviceVariable) != "" {
		main()
		return
	}
	m.Run()
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), queuetest.Must(os.Executable())(t), append([]string{"-addr", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(os.Environ(), serviceVariable+"=1")
	return cmd
}

// process is one run of the service.
type process struct {
	*exec.Cmd
	t    *testing.T
	log  queuetest.Log
	addr string
}

func (p *process) call(method, path, body string) (status int, answer string) {
	request := queuetest.Must(http.NewRequest(method, "http://"+p.addr+path, strings.NewReader(body)))(p.t)
	response, err := http.DefaultClient.Do(request)
	require.NoError(p.t, err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(queuetest.Must(io.ReadAll(response.Body))(p.t))
}

func (p *process) place(payWithin string) (o order) {
	status, answer := p.call(http.MethodPost, "/orders", `{"pay_within":"`+payWithin+`"}`)
	require.Equal(p.t, http.StatusCreated, status, answer)
	require.NoError(p.t, json.Unmarshal([]byte(answer), &o))
	return o
}

func (p *process) terminate() {
	require.NoError(p.t, p.Process.Signal(syscall.SIGTERM))
	p.log.Await(p.t, `"msg":"stopping"`)
}

// site is what outlives a process: the database and, in one mode, Redis.
type site struct {
	*testing.T
	db   *store
	args []string
}

func inBothModes(t *testing.T, test func(site)) {
	t.Parallel()
	for _, mode := range []string{"memory", "redis"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "orders.db")
			s := site{t, newStore(t, path), []string{"-db", path, "-log", "debug"}}
			s.db.db.SetMaxIdleConns(0) // An open connection would spare the service its crash recovery.
			if mode == "redis" {
				// The reload is off, since it would make up for a lost task.
				s.args = append(s.args, "-redis", "redis://"+redistest.Start(t).Addr(), "-reload=false")
			}
			test(s)
		})
	}
}

func (s site) start(args ...string) *process {
	p := &process{Cmd: command(s.T, slices.Concat(s.args, args)...), t: s.T}
	p.Stderr = &p.log
	require.NoError(s, p.Start())
	s.Cleanup(func() {
		_ = p.Wait() // The end of the test's context has killed it.
		for line := range strings.Lines(p.log.String()) {
			assert.True(s, json.Valid([]byte(line)), "the log has a panic or a race report: %s", line)
		}
	})
	p.log.Await(s.T, `"msg":"listening"`)
	p.addr = regexp.MustCompile(`"addr":"(.*?)"`).FindStringSubmatch(p.log.String())[1]
	return p
}

func (s site) awaitEveryOrderClosed() {
	queuetest.Await(s.T, "every order is closed", func() bool {
		return !slices.ContainsFunc(allOrders(s.T, s.db), func(o order) bool { return o.Status != "closed" })
	})
}

func TestAnOrderClosesAfterAKill(t *testing.T) {
	inBothModes(t, func(s site) {
		// However slow the machine is, the first process cannot close the order.
		execute(s, s.db, refuseUpdates)
		killed := s.start()
		killed.place("1s")
		require.NoError(s, killed.Process.Kill())
		require.Error(s, killed.Wait())
		execute(s, s.db, allowUpdates)

		s.start()
		s.awaitEveryOrderClosed()
		o := allOrders(s.T, s.db)[0]
		assert.False(s, o.SettledAt.Before(o.Deadline), "it closed early")
	})
}

func TestSIGTERMFinishesARequest(t *testing.T) {
	inBothModes(t, func(s site) {
		p := s.start()
		conn := queuetest.Must(net.Dial("tcp", p.addr))(s.T)
		defer func() { _ = conn.Close() }()
		require.NoError(s, conn.SetDeadline(time.Now().Add(queuetest.Patience)))
		answers := bufio.NewReader(conn)
		send := func(text string) int {
			queuetest.Must(io.WriteString(conn, text))(s.T)
			response, err := http.ReadResponse(answers, nil)
			require.NoError(s, err)
			require.NoError(s, response.Body.Close())
			return response.StatusCode
		}

		// "Continue" shows that the handler has begun and waits for the body.
		const body = `{"pay_within":"100ms"}`
		require.Equal(s, http.StatusContinue,
			send(fmt.Sprintf("POST /orders HTTP/1.1\r\nHost: shop\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))))
		p.terminate()
		require.Equal(s, http.StatusCreated, send(body))
		require.NoError(s, p.Wait())

		require.Len(s, allOrders(s.T, s.db), 1)
		s.start()
		s.awaitEveryOrderClosed()
	})
}

func TestSIGTERMFinishesATask(t *testing.T) {
	inBothModes(t, func(s site) {
		seed(s, s.db, "overdue", 1, time.Now().Add(-time.Minute))
		writeLock := queuetest.Must(s.db.db.BeginTx(s.Context(), nil))(s.T)
		queuetest.Must(writeLock.Exec(`UPDATE orders SET placed_at = 1`))(s.T)
		p := s.start("-reload=true")
		p.log.Await(s.T, `"msg":"task started","task":"close:overdue0"`)

		p.terminate()
		queuetest.Await(s.T, "the port is closed", func() bool {
			conn, err := net.Dial("tcp", p.addr)
			return err != nil || conn.Close() != nil
		})
		require.NoError(s, writeLock.Rollback())
		require.NoError(s, p.Wait())
		assert.Equal(s, "closed", allOrders(s.T, s.db)[0].Status)
	})
}

func TestTheDashboardIsThereOnlyWithItsFlag(t *testing.T) {
	inBothModes(t, func(s site) {
		const path = "/debug/queues/orders?format=json"
		status, _ := s.start().call(http.MethodGet, path, "")
		assert.Equal(s, http.StatusNotFound, status)

		p := s.start("-dashboard")
		id := p.place("1h").ID
		_, page := p.call(http.MethodGet, path, "")
		assert.Contains(s, page, taskID(topicClose, id))
		status, _ = p.call(http.MethodPost, path, "do=pause")
		assert.Equal(s, http.StatusForbidden, status)
	})
}

func TestALargeBodyIsRefused(t *testing.T) {
	t.Parallel()
	s := site{T: t, args: []string{"-db", filepath.Join(t.TempDir(), "orders.db")}}
	p := s.start()
	status, answer := p.call(http.MethodPost, "/orders", `{"pay_within":"2h"}`+strings.Repeat(" ", maxBodyBytes))
	assert.Equal(t, http.StatusRequestEntityTooLarge, status)
	assert.Contains(t, answer, "1024 bytes")
	_, metrics := p.call(http.MethodGet, "/metrics", "")
	assert.Contains(t, metrics, "\ndelayqueue_scheduled_total 0\n")
}

func TestBadCommandLines(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for message, args := range map[string][]string{
		"needs -redis":        {"-reload=false"},
		"unexpected argument": {"serve"},
		"unable to open":      {"-db", filepath.Join(dir, "missing", "orders.db")},
		"missing port":        {"-addr", "127.0.0.1"},
		"invalid URL scheme":  {"-redis", "http://127.0.0.1:1"},
		"not a valid URL":     {"-redis", "redis://:secret@127.0.0.1:port"},
		"WRONGPASS":           {"-redis", "redis://:secret@" + redistest.Start(t, "--requirepass", "other").Addr()},
	} {
		output, err := command(t, append([]string{"-db", filepath.Join(dir, "orders.db")}, args...)...).CombinedOutput()
		assert.EqualError(t, err, "exit status 1", args)
		assert.Contains(t, string(output), message)
		assert.NotContains(t, string(output), "secret")
	}
}
