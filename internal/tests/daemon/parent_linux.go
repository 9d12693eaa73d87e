package daemon

import (
	"cmp"
	"os/exec"
	"syscall"
)

func dieWithParent(cmd *exec.Cmd, stop syscall.Signal) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Pdeathsig = stop
}
