// Package redistest starts real Redis servers for tests and benchmarks: on
// loopback, on a free port, with their files in a temporary folder.
//
// The program is the one that the environment variable REDIS_SERVER names, or
// else redis-server on PATH. If it is missing that is an error, never a skip.
package redistest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	startTimeout = time.Minute

	// Ports come from below the range that systems give to outgoing
	// connections, so that none takes a killed server's port before it restarts.
	firstPort, portCount = 12000, 10000

	clusterBusOffset = 10000
)

var errPortTaken = errors.New("redistest: the port is taken")

// Server is one redis-server. Its methods are for one goroutine at a time,
// except Addr, Port and Dir.
type Server struct {
	program string
	args    []string
	dir     string
	port    int
	process *os.Process
	exited  chan struct{}
}

// Start is Launch for a test: it fails the test on an error, and stops the
// server when the test ends.
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	s, err := Launch(args...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := s.Stop(); err != nil {
			tb.Error(err)
		}
	})
	return s
}

// Launch starts a server and waits until it answers. The caller must Stop it.
//
// The server saves nothing unless args say so. They go on its command line, as
// in "--appendonly", "yes". With "--cluster-enabled", "yes" it is a cluster
// node, and with "--sentinel" a sentinel.
func Launch(args ...string) (*Server, error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"))
	if err != nil {
		return nil, fmt.Errorf("redistest: install Redis 7 or later (Debian: redis-server), or set REDIS_SERVER to its path: %w", err)
	}
	dir, err := os.MkdirTemp("", "redistest-")
	if err != nil {
		return nil, fmt.Errorf("redistest: %w", err)
	}
	s := &Server{program: program, args: args, dir: dir}
	if err := s.startOnFreePort(); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return loopback(s.port) }

// Port returns the server's port.
func (s *Server) Port() int { return s.port }

// Dir returns the folder that holds the server's files.
func (s *Server) Dir() string { return s.dir }

// Signal sends sig to the server, for example to freeze it.
func (s *Server) Signal(sig os.Signal) error { return s.process.Signal(sig) }

// Kill ends the server as kill -9 does and waits until it has gone. Its files stay.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // fails only if it has gone already
		<-s.exited
	}
}

// Restart kills the server if it runs, starts it again on the same port and
// files, and waits until it has loaded them.
func (s *Server) Restart() error {
	s.Kill()
	return s.start()
}

// Stop kills the server and removes its files. It may be repeated.
func (s *Server) Stop() error {
	s.Kill()
	return os.RemoveAll(s.dir)
}

func (s *Server) startOnFreePort() error {
	// A sentinel refuses to start without a file that it can rewrite.
	if err := os.WriteFile(s.file("redis.conf"), []byte("save \"\"\n"), 0o600); err != nil {
		return fmt.Errorf("redistest: %w", err)
	}
	for range 100 {
		s.port = firstPort + rand.N(portCount)
		if !isFree(s.port) || !isFree(s.port+clusterBusOffset) {
			continue
		}
		if err := s.start(); !errors.Is(err, errPortTaken) {
			return err
		}
	}
	return errors.New("redistest: found no free port on loopback")
}

func (s *Server) start() error {
	log, err := os.Create(s.file("redis.log"))
	if err != nil {
		return fmt.Errorf("redistest: %w", err)
	}
	defer func() { _ = log.Close() }() // only the server writes to it

	cmd := exec.Command(s.program, append([]string{
		s.file("redis.conf"), "--bind", "127.0.0.1", "--port", strconv.Itoa(s.port), "--dir", s.dir,
	}, s.args...)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The "parent" of dieWithParent is a thread, which must outlive the server.
		runtime.LockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // being killed is the normal end
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("redistest: %w", err)
	}
	s.process, s.exited = cmd.Process, exited
	return s.awaitReady()
}

func (s *Server) awaitReady() error {
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	timeout := time.After(startTimeout)
	for !s.ownsPort() || !s.answers() {
		select {
		case <-tick.C:
		case <-timeout:
			return fmt.Errorf("redistest: the server did not answer within %v:\n%s", startTimeout, s.log())
		case <-s.exited:
			if strings.Contains(s.log(), "Address already in use") {
				return fmt.Errorf("%w: %d", errPortTaken, s.port)
			}
			return fmt.Errorf("redistest: the server exited:\n%s", s.log())
		}
	}
	return nil
}

// ownsPort goes by the log, so that whoever won a race for the port is not
// taken for this server.
func (s *Server) ownsPort() bool {
	log := s.log()
	return strings.Contains(log, "Ready to accept connections") || strings.Contains(log, "Sentinel ID is")
}

func (s *Server) answers() bool {
	conn, err := net.DialTimeout("tcp", s.Addr(), time.Second)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	if _, err := conn.Write([]byte("PING\r\n")); err != nil {
		return false
	}
	reply, err := bufio.NewReader(conn).ReadString('\n')
	return err == nil && !strings.HasPrefix(reply, "-LOADING")
}

func (s *Server) log() string {
	text, err := os.ReadFile(s.file("redis.log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (s *Server) file(name string) string { return filepath.Join(s.dir, name) }

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func isFree(port int) bool {
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}
