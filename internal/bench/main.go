// Bench measures a built Postern from outside, beside its peers or, with -wide, at a usual size and at ten
// times that. It prints Markdown; docs/performance.md gives the method. It runs on Linux only.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/postern/postern/internal/bench/rig"
)

// options are the flags.
type options struct {
	paths rig.Paths
	wide  bool
	only  string
	runs  int
	scale float64
	size  string
}

func main() {
	var o options
	flag.StringVar(&o.paths.Postern, "postern", "bin/postern", "the binary to measure")
	flag.StringVar(&o.paths.Peers, "peers", "internal/bench/peers", "the Node peers")
	flag.StringVar(&o.paths.Data, "data", ".tools/bench/data", "a folder on the disk to measure, for the stores' files")
	flag.BoolVar(&o.wide, "wide", false, "measure Postern alone, at two sizes")
	flag.StringVar(&o.only, "only", "", "names, with commas between; default all\nrows: "+names(rows)+"\nwith -wide: "+names(items))
	flag.IntVar(&o.runs, "runs", 5, "runs of each row, without -wide")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the length of each workload; below 1, for a quick try")
	flag.StringVar(&o.size, "size", "both", "usual, large or both, with -wide")
	flag.Parse()
	log.SetFlags(0)

	if !rig.Isolated() {
		os.Exit(o.supervise())
	}
	if err := o.run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

// supervise runs the benchmark in isolation, and removes its files even if it is interrupted.
func (o options) supervise() (status int) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer os.RemoveAll(o.scratch(os.Getpid()))
	status, err := rig.Isolate(ctx)
	if err != nil {
		log.Println("bench:", err)
		return 1
	}
	return status
}

func (o options) scratch(supervisor int) string {
	return filepath.Join(o.paths.Data, "bench-"+strconv.Itoa(supervisor))
}

func (o options) run() (err error) {
	if flag.NArg() > 0 || o.runs < 1 || o.scale <= 0 || !slices.Contains([]string{"usual", "large", "both"}, o.size) {
		return errors.New("-runs and -scale must be positive, -size is usual, large or both, and there are no other arguments")
	}
	if err := rig.RaiseLoopback(); err != nil {
		return err
	}
	o.paths.Data = o.scratch(os.Getppid())
	for _, path := range []*string{&o.paths.Postern, &o.paths.Peers, &o.paths.Data} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(o.paths.Data, 0o750); err != nil {
		return err
	}
	if o.wide {
		return o.goWide()
	}
	return o.race()
}

// named is a row or an item.
type named interface{ key() string }

func names[T named](all []T) string {
	var keys []string
	for _, each := range all {
		keys = append(keys, each.key())
	}
	return strings.Join(keys, ",")
}

// choose returns those of all that a list names, or all of them for an empty list.
func choose[T named](all []T, list string) (chosen []T, err error) {
	if list == "" {
		return all, nil
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(each T) bool { return each.key() == name })
		if i < 0 {
			return nil, fmt.Errorf("-only has %q, which is none of %s", name, names(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
