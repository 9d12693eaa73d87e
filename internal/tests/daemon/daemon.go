// Package daemon runs a server's process for a test.
package daemon

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const startTimeout = 2 * time.Minute

var errPortTaken = errors.New("the port is taken")

// Process is a server that may be started many times. The zero value has not been.
type Process struct {
	process *os.Process
	stop    syscall.Signal
	exited  chan struct{}
	logFile string
}

// Start runs cmd with its output in logFile, and waits until isReady. The signal
// stop must end it at once, with its children. On Linux it also gets that signal
// if this process dies first.
func (p *Process) Start(cmd *exec.Cmd, logFile string, stop syscall.Signal, isReady func() bool) error {
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // only the server writes to it
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd, stop)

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
		return err
	}
	*p = Process{process: cmd.Process, stop: stop, exited: exited, logFile: logFile}
	return p.await(cmd.Path, isReady)
}

func (p *Process) await(program string, isReady func() bool) error {
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	timeout := time.After(startTimeout)
	for !isReady() {
		select {
		case <-tick.C:
		case <-timeout:
			return fmt.Errorf("%s was not ready within %v:\n%s", program, startTimeout, p.Log())
		case <-p.exited:
			if strings.Contains(p.Log(), "Address already in use") {
				return fmt.Errorf("%s: %w", program, errPortTaken)
			}
			return fmt.Errorf("%s exited:\n%s", program, p.Log())
		}
	}
	return nil
}

// Pid returns the id of the process.
func (p *Process) Pid() int { return p.process.Pid }

// Signal sends sig to the server, for example to freeze it.
func (p *Process) Signal(sig os.Signal) error { return p.process.Signal(sig) }

// Kill ends the server as a crash would, and waits until it has gone. Its files stay.
func (p *Process) Kill() {
	if p.process != nil {
		_ = p.process.Signal(p.stop) // fails only if it has gone already
		<-p.exited
	}
}

// Log returns what the server has logged since its latest start.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// OnFreePort calls start with one of count ports from first on, and with another
// while [Process.Start] finds it taken. Keep them below the range that systems give
// to outgoing connections, so that none takes a killed server's port.
func OnFreePort(first, count int, start func(port int) error) error {
	for range 100 {
		if port := first + rand.N(count); isFree(port) {
			if err := start(port); !errors.Is(err, errPortTaken) {
				return err
			}
		}
	}
	return errors.New("found no free port on loopback")
}

// Loopback returns the address of a port.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func isFree(port int) bool {
	listener, err := net.Listen("tcp", Loopback(port))
	return err == nil && listener.Close() == nil
}
