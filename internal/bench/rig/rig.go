// Package rig starts what one trial needs, each on a new port and an empty folder, and clears it away after.
//
// A trial reads like a test: a step that fails ends it, through Check, and so returns no error.
package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/postern/postern/internal/bench/load"
)

// Paths says where things are. Other programs are found on PATH.
type Paths struct {
	Postern string // the binary
	Peers   string // the Node peers, with their node_modules
	Data    string // where stores keep their files
}

// Rig is the setting of one trial. Only the trial's own goroutine may use it.
type Rig struct {
	Backend     *load.Backend
	BackendAddr string

	paths    Paths
	dir      string
	cleanups []func()
	err      error
}

// Run calls trial, and returns the error that ended it, with the last lines of each log.
func Run(paths Paths, trial func(*Rig)) error {
	dir, err := os.MkdirTemp(paths.Data, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r := &Rig{Backend: new(load.Backend), paths: paths, dir: dir}
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.BackendAddr = r.Serve(r.Backend.Serve)
		trial(r)
	}()
	<-done
	if r.err != nil {
		r.err = fmt.Errorf("%w%s", r.err, r.logs())
	}
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	return r.err
}

// Apart runs a part of the trial on a new rig, which is cleared away before the trial goes on.
func (r *Rig) Apart(part func(*Rig)) { r.Check(Run(r.paths, part)) }

// Check ends the trial if err is not nil.
func (r *Rig) Check(err error) {
	if err != nil {
		r.err = errors.Join(r.err, err)
		runtime.Goexit()
	}
}

// Cleanup registers a function to call after the trial, before those that were registered earlier.
func (r *Rig) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

// Serve runs a server in this process until the trial ends, and returns its address.
func (r *Rig) Serve(serve func(net.Listener)) string {
	listener, err := net.Listen("tcp", address(freePort()))
	r.Check(err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		serve(listener)
	}()
	r.Cleanup(func() {
		_ = listener.Close()
		<-done
	})
	return listener.Addr().String()
}

var ports atomic.Int32

// freePort counts through ports below those that the kernel hands out. Isolate has made them all free.
func freePort() string { return strconv.Itoa(10000 + int(ports.Add(1))%20000) }

func address(port string) string { return net.JoinHostPort("127.0.0.1", port) }

func (r *Rig) folder() string {
	dir, err := os.MkdirTemp(r.dir, "")
	r.Check(err)
	return dir
}

// file writes a configuration file into a folder of its own, and returns its path.
func (r *Rig) file(name, format string, args ...any) string {
	path := filepath.Join(r.folder(), name)
	r.Check(os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

func (r *Rig) logs() string {
	var text strings.Builder
	paths, _ := filepath.Glob(filepath.Join(r.dir, "*.log"))
	for _, path := range paths {
		log, _ := os.ReadFile(path)
		lines := slices.Collect(strings.Lines(string(log)))
		fmt.Fprintf(&text, "\n-- %s\n%s", filepath.Base(path), strings.Join(lines[max(len(lines)-8, 0):], ""))
	}
	return text.String()
}
