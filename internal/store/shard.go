package store

import "github.com/cespare/xxhash/v2"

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
