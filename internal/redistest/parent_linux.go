package redistest

import "syscall"

// dieWithParent has the kernel kill the server if the test binary dies first.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
