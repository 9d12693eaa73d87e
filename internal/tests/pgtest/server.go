// Package pgtest starts real PostgreSQL servers for tests and benchmarks: on
// loopback, on a free port, with their files in a temporary folder.
//
// The programs are those in the folder that the environment variable
// POSTGRES_BIN names, or else Debian's newest, or else those on PATH. If they
// are missing that is an error, never a skip. Root runs them as the user nobody.
package pgtest

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// Superuser is the role that owns a new server. No role needs a password.
const Superuser = "postgres"

// Server is one PostgreSQL server. Kill, Restart and Stop are for one goroutine
// at a time.
type Server struct {
	service
	bin       string
	settings  []string
	databases atomic.Int64
}

// Start is Launch for a test: it fails the test on an error, and stops the
// server when the test ends.
func Start(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	s, err := Launch(settings...)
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

// Launch starts a server and waits until it accepts connections. The caller
// must Stop it.
//
// Settings are written as in "fsync=on". Only that one differs from
// PostgreSQL's defaults: it is off, which loses nothing unless the machine fails.
func Launch(settings ...string) (*Server, error) {
	return launch(settings, func(s *Server) error {
		_, err := s.Run("initdb", "--pgdata", s.data(), "--username", Superuser, "--auth", "trust",
			"--encoding", "UTF8", "--locale", "C", "--no-sync")
		return err
	})
}

// LaunchStandby starts a copy of s that follows it and is read-only until
// [Server.Promote]. Its name, for synchronous_standby_names, is "standby".
func (s *Server) LaunchStandby(settings ...string) (*Server, error) {
	return launch(append([]string{"cluster_name=standby"}, settings...), func(standby *Server) error {
		_, err := standby.Run("pg_basebackup", "--dbname", s.URL(), "--pgdata", standby.data(),
			"--write-recovery-conf", "--checkpoint", "fast", "--no-sync")
		return err
	})
}

func launch(settings []string, createFiles func(*Server) error) (*Server, error) {
	bin, err := findPrograms()
	if err != nil {
		return nil, err
	}
	s := &Server{bin: bin, settings: append([]string{"fsync=off"}, settings...)}
	if err = s.createFolder(); err == nil {
		err = createFiles(s)
	}
	if err == nil {
		err = s.onFreePort(s.start)
	}
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// URL returns the address at which the superuser reaches the first database.
func (s *Server) URL() string { return s.URLFor(Superuser, "postgres") }

// NewDatabase creates an empty database and returns its name.
func (s *Server) NewDatabase() (string, error) {
	name := "test" + strconv.FormatInt(s.databases.Add(1), 10)
	_, err := s.Query("CREATE DATABASE " + name)
	return name, err
}

// Query runs SQL as the superuser in the first database. It returns a line for
// each row, with "|" between the columns.
func (s *Server) Query(sql string) (string, error) {
	return s.Run("psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--dbname", s.URL(), "--command", sql)
}

// Promote makes a standby a primary, and waits until it accepts writes.
func (s *Server) Promote() error {
	_, err := s.Run("pg_ctl", "promote", "--wait", "--pgdata", s.data())
	return err
}

// Restart kills the server if it runs, starts it again on the same port and
// files, and waits until it has recovered.
func (s *Server) Restart() error {
	s.Kill()
	return s.start()
}

func (s *Server) start() error {
	args := []string{"-D", s.data(), "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	return s.service.start(s.program("postgres"), args, syscall.SIGQUIT, s.isReady)
}

// isReady goes by the server's own file, so that whoever won a race for the
// port is not taken for this server.
func (s *Server) isReady() bool {
	text, _ := os.ReadFile(s.file("data/postmaster.pid")) // not there at first
	lines := strings.Split(string(text), "\n")
	const pidLine, statusLine = 0, 7
	return len(lines) > statusLine && lines[pidLine] == strconv.Itoa(s.Pid()) &&
		strings.TrimSpace(lines[statusLine]) == "ready"
}

// Run runs one of PostgreSQL's programs to its end, and returns what it printed.
func (s *Server) Run(program string, args ...string) (string, error) {
	cmd := s.command(s.program(program), args)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("pgtest: %s: %w\n%s", program, err, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}

func (s *Server) data() string { return s.file("data") }
