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
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/delayqueue/delayqueue/internal/tests/daemon"
)

const firstPort, portCount = 12000, 10000

// Server is one redis-server. Its methods are for one goroutine at a time,
// except Addr, Port and Dir.
type Server struct {
	daemon.Process
	program string
	args    []string
	dir     string
	port    int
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
func (s *Server) Addr() string { return daemon.Loopback(s.port) }

// Port returns the server's port.
func (s *Server) Port() int { return s.port }

// Dir returns the folder that holds the server's files.
func (s *Server) Dir() string { return s.dir }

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
	return daemon.OnFreePort(firstPort, portCount, func(port int) error {
		s.port = port
		return s.start()
	})
}

func (s *Server) start() error {
	cmd := exec.Command(s.program, append([]string{
		s.file("redis.conf"), "--bind", "127.0.0.1", "--port", strconv.Itoa(s.port), "--dir", s.dir,
	}, s.args...)...)
	return s.Start(cmd, s.file("redis.log"), syscall.SIGKILL, func() bool { return s.ownsPort() && s.answers() })
}

// ownsPort goes by the log, so that whoever won a race for the port is not
// taken for this server.
func (s *Server) ownsPort() bool {
	log := s.Log()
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

func (s *Server) file(name string) string { return filepath.Join(s.dir, name) }
