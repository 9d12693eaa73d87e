//go:build !linux

package daemon

import (
	"os/exec"
	"syscall"
)

// dieWithParent asks for nothing here: a server outlives a parent that is killed.
func dieWithParent(*exec.Cmd, syscall.Signal) {}
