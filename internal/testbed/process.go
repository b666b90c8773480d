package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// ErrExited means that a process ended while it was expected to come up.
var ErrExited = errors.New("the process has exited")

// guardScript kills its whole process group once its standard input closes,
// which the kernel sees to however this process ends. It ignores the SIGHUP
// that a group with a stopped member gets on being orphaned.
const guardScript = `trap '' HUP; read -r _; kill -s KILL 0`

// A Process is a program that can be killed, frozen and started again. It runs
// in a process group with a guard, so it and its children end with Close or with
// this process, even one that is killed.
type Process struct {
	// LogFile takes the standard output and error of every run.
	LogFile string

	command []string
	env     []string
	ready   func(context.Context) error
	guard   *exec.Cmd
	leash   io.Closer // the guard's standard input

	mu  sync.Mutex
	run *run
}

// run is one life of a Process.
type run struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed
}

// NewProcess prepares a program, but does not start it. It gets this process's
// environment and env. ready returns nil once the program is serving.
func NewProcess(logFile string, command, env []string, ready func(context.Context) error) (*Process, error) {
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	leash, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	never := &run{done: make(chan struct{})}
	close(never.done)
	return &Process{LogFile: logFile, command: command, env: env, ready: ready, guard: guard, leash: leash, run: never}, nil
}

// Start runs the program, unless it is running, and waits until it is ready.
// If it exits first, the error is [ErrExited] with the end of its log.
func (p *Process) Start(ctx context.Context) error {
	if err := p.Launch(); err != nil {
		return err
	}
	err := Await(ctx, func(ctx context.Context) error {
		if !p.Running() {
			return ErrExited
		}
		return p.ready(ctx)
	})
	if err != nil {
		return fmt.Errorf("start %s: %w\n%s", p.command[0], err, p.LogTail())
	}
	return nil
}

// Launch is Start without the wait.
func (p *Process) Launch() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.run.alive() {
		return nil
	}
	log, err := os.OpenFile(p.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Env = append(os.Environ(), p.env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: p.guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		return err
	}
	r := &run{cmd: cmd, done: make(chan struct{})}
	p.run = r
	go func() {
		r.err = cmd.Wait()
		close(r.done)
	}()
	return nil
}

func (r *run) alive() bool { return !isClosed(r.done) }

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run
}

// Running reports whether the program has started and not yet exited. A frozen one is running.
func (p *Process) Running() bool { return p.current().alive() }

// PID is the process id of the latest run. There must have been one.
func (p *Process) PID() int { return p.current().cmd.Process.Pid }

// Signal signals the program, but not its children, if it is running.
func (p *Process) Signal(signal syscall.Signal) {
	if r := p.current(); r.alive() {
		_ = r.cmd.Process.Signal(signal) // fails only if it has just exited
	}
}

// Wait returns once the program has exited: nil if its status was 0.
func (p *Process) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r := p.current()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return fmt.Errorf("%s is still running: %w", p.command[0], ctx.Err())
	}
}

// Kill sends SIGKILL and waits for the exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.current().done
}

// Terminate sends SIGTERM and then does as Wait does.
func (p *Process) Terminate(ctx context.Context) error {
	p.Signal(syscall.SIGTERM)
	return p.Wait(ctx)
}

// Restart kills the program and starts it again, on the same ports and files.
func (p *Process) Restart(ctx context.Context) error {
	p.Kill()
	return p.Start(ctx)
}

// Freeze sends SIGSTOP, and waits until the program has stopped: on a busy machine its threads run on for a moment.
// A stop is reported only once, so for a program that was frozen already the wait runs out.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	for end := time.Now().Add(5 * time.Second); p.Running() && time.Now().Before(end); time.Sleep(time.Millisecond) {
		if pid, _ := syscall.Wait4(p.PID(), nil, syscall.WUNTRACED|syscall.WNOHANG, nil); pid > 0 {
			return
		}
	}
}

// Thaw sends SIGCONT.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Logs is all that the program has printed, over every run.
func (p *Process) Logs() string {
	text, _ := os.ReadFile(p.LogFile) // absent until the first run
	return string(text)
}

// LogTail is the last lines of Logs.
func (p *Process) LogTail() string {
	lines := strings.SplitAfter(p.Logs(), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "")
}

// Close kills the program and all that it started.
func (p *Process) Close() {
	_ = p.leash.Close()
	_ = p.guard.Wait() // it ends by its own SIGKILL
	p.Kill()
}
