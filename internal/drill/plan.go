package drill

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/postern/postern/internal/testbed"
)

// A fault breaks something, lets it stay broken for a while, and mends it.
type fault struct {
	name    string
	inflict func(context.Context, *rig, dice) error
	dice    dice // set by plan
}

// dice make one fault's choices, such as its victim and its length.
type dice struct{ *rand.Rand }

// linger waits while a fault does its work.
func (d dice) linger(ctx context.Context) {
	sleep(ctx, 300*time.Millisecond+time.Duration(d.Int64N(int64(1700*time.Millisecond))))
}

func pick[T any](d dice, from []T) T { return from[d.IntN(len(from))] }

// plan deals the faults into three tracks: for the replicas, for Valkey and for
// the backend. Tracks run side by side, so faults of different tracks overlap.
// No kind of fault comes twice before every other of its track has come once.
func plan(o Options) [][]fault {
	decks := [][]fault{replicaFaults, valkeyFaults(o.Topology), backendFaults}
	tracks := make([][]fault, len(decks))
	random := rand.New(rand.NewPCG(o.Seed, 0))
	for i := range o.Faults {
		t := i % len(decks)
		if len(tracks[t])%len(decks[t]) == 0 {
			decks[t] = slices.Clone(decks[t])
			random.Shuffle(len(decks[t]), func(a, b int) { decks[t][a], decks[t][b] = decks[t][b], decks[t][a] })
		}
		f := decks[t][len(tracks[t])%len(decks[t])]
		f.dice = dice{rand.New(rand.NewPCG(random.Uint64(), 0))}
		tracks[t] = append(tracks[t], f)
	}
	return tracks
}

func valkeyFaults(topology testbed.Topology) []fault {
	switch topology {
	case testbed.Sentinel:
		return slices.Concat(serverFaults, failoverFaults)
	case testbed.Cluster:
		return slices.Concat(serverFaults, failoverFaults, clusterFaults)
	default:
		return slices.Concat(serverFaults, linkFaults)
	}
}
