//go:build !linux

package pgtest

import "syscall"

// unprivileged asks for nothing here, so root cannot start a server.
func unprivileged() *syscall.SysProcAttr { return nil }
