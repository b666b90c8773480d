package store

import "syscall"

// childAttributes keeps a terminal's Ctrl-C from stopping Valkey before Postern has finished with it,
// and stops it if Postern is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
