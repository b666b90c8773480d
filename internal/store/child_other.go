//go:build !linux

package store

import "syscall"

// childAttributes keeps a terminal's Ctrl-C from stopping Valkey before Postern has finished with it.
// If Postern is killed, the server runs on until the next Postern evicts it.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
