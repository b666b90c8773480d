package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/postern/postern/internal/drill"
	"github.com/postern/postern/internal/testbed"
)

type drillCommand struct {
	Topology testbed.Topology `default:"single" enum:"single,sentinel,cluster" help:"How Valkey is deployed: ${enum}."`
	Backend  drill.Backend    `default:"dedupe" enum:"dedupe,lookup,plain" help:"Whether the backend deduplicates, shows keys in its history, or does neither: ${enum}."`
	Posts    int              `default:"50000" help:"The least number of posts. Posting goes on until the last fault is over."`
	Faults   int              `default:"18" help:"The number of faults, shared among the replicas, Valkey and the backend."`
	Replicas int              `default:"3" help:"The number of Postern processes."`
	Seed     uint64           `help:"Fixes the faults and their order. Default: a random one, which is printed."`
}

func (c *drillCommand) Validate() error {
	if c.Posts < 1 || c.Replicas < 1 || c.Faults < 0 {
		return errors.New("--posts and --replicas must be at least 1, and --faults at least 0")
	}
	return nil
}

func (c *drillCommand) Run(ctx context.Context) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "postern-drill-")
	if err != nil {
		return err
	}
	if c.Seed == 0 {
		c.Seed = 1 + rand.Uint64N(1e6)
	}
	report, err := drill.Run(ctx, drill.Options{
		Topology: c.Topology, Backend: c.Backend, Posts: c.Posts, Faults: c.Faults, Replicas: c.Replicas, Seed: c.Seed,
		Binary: binary, Dir: dir, Progress: os.Stderr,
	})
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	fmt.Printf("\n%s\n", report)
	if err := report.Err(); err != nil {
		return fmt.Errorf("the drill failed:\n%w\nThe servers' data and logs are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}
