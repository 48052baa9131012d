package localcluster

import "syscall"

// childAttributes uses SIGKILL, as a frozen node would not act on any other signal.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
