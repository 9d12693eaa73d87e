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

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/redistest"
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

func start(t *testing.T, args ...string) *process {
	p := &process{Cmd: command(t, args...), t: t}
	p.Stderr = &p.log
	require.NoError(t, p.Start())
	t.Cleanup(func() {
		_ = p.Wait() // The end of the test's context has killed it.
		for line := range strings.Lines(p.log.String()) {
			assert.True(t, json.Valid([]byte(line)), "the log has a panic or a race report: %s", line)
		}
	})
	p.log.Await(t, `"msg":"listening"`)
	p.addr = regexp.MustCompile(`"addr":"(.*?)"`).FindStringSubmatch(p.log.String())[1]
	return p
}

// call is [shop.call] over the network.
func (p *process) call(request, body string, status int) string {
	p.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	response, err := http.DefaultClient.Do(queuetest.Must(http.NewRequest(method, "http://"+p.addr+path, strings.NewReader(body)))(p.t))
	require.NoError(p.t, err)
	defer func() { _ = response.Body.Close() }()
	assert.Equal(p.t, status, response.StatusCode, request)
	return string(queuetest.Must(io.ReadAll(response.Body))(p.t))
}

// placeDuringSIGTERM sends the signal in the middle of a request, which must still succeed.
func (p *process) placeDuringSIGTERM() {
	conn := queuetest.Must(net.Dial("tcp", p.addr))(p.t)
	defer func() { _ = conn.Close() }()
	require.NoError(p.t, conn.SetDeadline(time.Now().Add(queuetest.Patience)))
	answers := bufio.NewReader(conn)
	send := func(text string, status int) {
		queuetest.Must(io.WriteString(conn, text))(p.t)
		response, err := http.ReadResponse(answers, nil)
		require.NoError(p.t, err)
		require.NoError(p.t, response.Body.Close())
		require.Equal(p.t, status, response.StatusCode)
	}

	// "Continue" shows that the handler has begun and waits for the body.
	const body = `{"pay_within":"1ms"}`
	send(fmt.Sprintf("POST /orders HTTP/1.1\r\nHost: shop\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body)), http.StatusContinue)
	require.NoError(p.t, p.Process.Signal(syscall.SIGTERM))
	p.log.Await(p.t, `"msg":"stopping"`)
	send(body, http.StatusCreated)
}

func TestOrdersCloseAcrossAKillAndSIGTERMs(t *testing.T) {
	t.Parallel()
	for mode, queueArgs := range map[string][]string{
		"memory": nil,
		"redis":  {"-redis", "redis://" + redistest.Start(t).Addr(), "-reload=false"}, // A reload would make up for a lost task.
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			const dashboard = " /debug/queues/orders?format=json"
			path := filepath.Join(t.TempDir(), "orders.db")
			db, args := newStore(t, path), slices.Concat(queueArgs, []string{"-db", path, "-log", "debug"})
			db.db.SetMaxIdleConns(0) // An open connection would spare the service its crash recovery.
			allClosed := func() bool {
				return !slices.ContainsFunc(allOrders(t, db), func(o order) bool { return o.Status != "closed" })
			}

			// However slow the machine is, the first process cannot close its order.
			execute(t, db, refuseUpdates)
			p := start(t, append(args, "-dashboard")...)
			p.call("POST /orders", `{"pay_within":"1s"}`, http.StatusCreated)
			assert.Contains(t, p.call("POST /orders", strings.Repeat(" ", maxBodyBytes+1), http.StatusRequestEntityTooLarge), "1024 bytes")
			assert.Contains(t, p.call("GET"+dashboard, "", http.StatusOK), taskID(topicClose, allOrders(t, db)[0].ID))
			p.call("POST"+dashboard, "do=pause", http.StatusForbidden)
			require.NoError(t, p.Process.Kill())
			require.Error(t, p.Wait())
			execute(t, db, allowUpdates)

			p = start(t, args...)
			p.call("GET"+dashboard, "", http.StatusNotFound)
			queuetest.Await(t, "the order of the killed process is closed", allClosed)
			execute(t, db, refuseUpdates)
			p.placeDuringSIGTERM()
			require.NoError(t, p.Wait())
			execute(t, db, allowUpdates)

			// The task of the second order waits for the write lock until the process is stopping.
			writeLock := queuetest.Must(db.db.BeginTx(t.Context(), nil))(t)
			queuetest.Must(writeLock.Exec(`UPDATE orders SET placed_at = 1`))(t)
			p = start(t, args...)
			p.log.Await(t, `"msg":"task started","task":"close:`)
			require.NoError(t, p.Process.Signal(syscall.SIGTERM))
			queuetest.Await(t, "the port is closed", func() bool {
				conn, err := net.Dial("tcp", p.addr)
				return err != nil || conn.Close() != nil
			})
			require.NoError(t, writeLock.Rollback())
			require.NoError(t, p.Wait())
			assert.Len(t, allOrders(t, db), 2)
			assert.True(t, allClosed(), "SIGTERM has cut a task short")
		})
	}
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
