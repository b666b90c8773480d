package rig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/postern/postern/internal/bench/load"
)

// Process is a server that the rig started.
type Process struct {
	Addr string

	rig     *Rig
	command *exec.Cmd
	exited  chan struct{}
}

// start runs a program, and waits until it listens on addr.
func (r *Rig) start(addr string, env []string, program string, args ...string) *Process {
	log, err := os.CreateTemp(r.dir, filepath.Base(program)+"-*.log")
	r.Check(err)
	defer log.Close()
	p := &Process{Addr: addr, rig: r, command: exec.Command(program, args...), exited: make(chan struct{})}
	p.command.Dir, p.command.Env, p.command.Stdout, p.command.Stderr = r.dir, append(os.Environ(), env...), log, log
	// If the benchmark is interrupted, SIGTERM lets nginx and Postern take their own children with them.
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	r.Check(p.command.Start())
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // most are killed
	}()
	r.Cleanup(func() { p.signal(syscall.SIGKILL) })
	p.await(func() error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return p
}

// await retries until ready succeeds, and ends the trial if the process exits first.
func (p *Process) await(ready func() error) {
	p.rig.Check(load.Retry(func() error {
		select {
		case <-p.exited:
			p.rig.Check(fmt.Errorf("%s: %s", p.command.Path, p.command.ProcessState))
		default:
		}
		return ready()
	}))
}

// Stop asks the process to shut down, and waits.
func (p *Process) Stop() { p.signal(syscall.SIGTERM) }

func (p *Process) signal(signal syscall.Signal) {
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(-p.command.Process.Pid, signal) // it may just have exited
		<-p.exited
	}
}

func (p *Process) path(name string) string {
	return fmt.Sprintf("/proc/%d/%s", p.command.Process.Pid, name)
}

func (p *Process) read(name string) string {
	text, err := os.ReadFile(p.path(name))
	p.rig.Check(err)
	return string(text)
}

// CPU returns the processor time that it has used, to a hundredth of a second.
func (p *Process) CPU() time.Duration {
	_, stat, _ := strings.Cut(p.read("stat"), ") ")
	fields := strings.Fields(stat)
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// RSS returns its resident memory, in bytes.
func (p *Process) RSS() float64 { return Field(p.read("status"), "VmRSS") * 1024 }

// PeakRSS returns the most resident memory that it has had since the last call, in bytes.
func (p *Process) PeakRSS() float64 {
	peak := Field(p.read("status"), "VmHWM") * 1024
	p.rig.Check(os.WriteFile(p.path("clear_refs"), []byte("5"), 0o600))
	return peak
}

// Field returns the number after "name:" or "name " at the start of a line, or 0. That is the
// form of /proc, of Valkey's INFO and of Prometheus's metrics.
func Field(text, name string) (value float64) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, name); ok && strings.IndexAny(rest, ": ") == 0 {
			_, _ = fmt.Sscan(rest[1:], &value)
		}
	}
	return value
}
