package proctest

import "syscall"

// attributes has the process die with a test that times out and so runs no cleanups.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
