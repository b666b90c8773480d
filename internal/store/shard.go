package store

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
)

// Shards is the number of shards. It is part of the data format.
const Shards = 16

// Shard is a group of keys that share a hash tag, so that one script can use them all on a Cluster.
type Shard int

// tags[i] hashes into the ith sixteenth of the Cluster's slots, so an even split of slots is an even split of shards.
var tags = [Shards]string{"u0", "qp", "dj", "wz", "d2", "pv", "uh", "iy", "ly", "h9", "uv", "q6", "9s", "qn", "dt", "ha"}

// ShardOf returns the shard of a room or a user.
func ShardOf(name string) Shard { return Shard(xxhash.Sum64String(name) % Shards) }

// Key returns the full name of one of the shard's keys.
func (s Shard) Key(name string) string { return "postern:{" + tags[s] + "}:" + name }

// KeyPattern matches the keys, in any shard, whose names start with prefix.
func KeyPattern(prefix string) string { return "postern:{??}:" + prefix + "*" }

// EachShard calls visit for all the shards side by side, and strings together what they return.
func EachShard[T any](visit func(Shard) ([]T, error)) ([]T, error) {
	var found [Shards][]T
	var group errgroup.Group
	for shard := range Shard(Shards) {
		group.Go(func() (err error) {
			found[shard], err = visit(shard)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found[:]...), err
}
