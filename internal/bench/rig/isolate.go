package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const isolated = "POSTERN_BENCH_ISOLATED"

// Isolate runs this program again in a network namespace that has only loopback, and returns its exit status.
//
// Restate looks for a newer release of itself when it starts, and must not reach one. The others go in with
// it so that all run under the same conditions.
func Isolate(ctx context.Context) (status int, err error) {
	const user = 1000 // as root, nginx would try to change its user
	command := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), isolated+"=1"), os.Stdout, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getgid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err := command.Start(); err != nil {
		return 0, fmt.Errorf("making a network namespace, which needs root or unprivileged user namespaces: %w", err)
	}
	_ = command.Wait() // the status says it all
	return command.ProcessState.ExitCode(), nil
}

// Isolated reports whether Isolate started this process.
func Isolated() bool { return os.Getenv(isolated) != "" }

// RaiseLoopback brings up the interface, which is down in a new namespace.
func RaiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("bringing loopback up", unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}
