package pgtest

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/delayqueue/delayqueue/internal/tests/daemon"
)

const (
	firstPort, portCount = 10000, 2000

	nobody = 65534 // PostgreSQL and PgBouncer refuse to run as root
)

// service is a process that listens on loopback and has a folder of its own.
type service struct {
	daemon.Process
	dir  string
	port int
}

// Addr returns the host and port.
func (s *service) Addr() string { return daemon.Loopback(s.port) }

// Port returns the port.
func (s *service) Port() int { return s.port }

// Dir returns the folder that holds the files.
func (s *service) Dir() string { return s.dir }

// URLFor returns the address at which a role reaches a database. It has a
// query, so more parameters can follow an "&".
func (s *service) URLFor(role, database string) string {
	u := url.URL{Scheme: "postgres", User: url.User(role), Host: s.Addr(), Path: database, RawQuery: "sslmode=disable"}
	return u.String()
}

// Stop kills the process and removes its files. It may be repeated.
func (s *service) Stop() error {
	s.Kill()
	return os.RemoveAll(s.dir)
}

func (s *service) createFolder() (err error) {
	if s.dir, err = os.MkdirTemp("", "pgtest-"); err == nil && os.Geteuid() == 0 {
		err = os.Chown(s.dir, nobody, nobody)
	}
	if err != nil {
		return fmt.Errorf("pgtest: %w", err)
	}
	return nil
}

func (s *service) onFreePort(start func() error) error {
	return daemon.OnFreePort(firstPort, portCount, func(port int) error {
		s.port = port
		return start()
	})
}

// command leaves out the environment, whose PG variables could name another server.
func (s *service) command(program string, args []string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = s.dir, []string{"LC_ALL=C", "HOME=" + s.dir, "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = unprivileged()
	return cmd
}

func (s *service) start(program string, args []string, stop syscall.Signal, isReady func() bool) error {
	return s.Start(s.command(program, args), s.file("log"), stop, isReady)
}

func (s *service) file(name string) string { return filepath.Join(s.dir, name) }
