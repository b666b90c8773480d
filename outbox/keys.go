package outbox

import (
	"slices"

	"github.com/postern/postern/internal/store"
)

// The keys, all in their room's shard. lua/post.lua says what each holds.
const (
	keyPosts    = "posts"
	keyLoad     = "load"
	keyAges     = "ages"
	keyAlarms   = "alarms"
	keyTroubles = "troubles"
	keyPaused   = "paused"
	keyEventAge = "events:ages"
	keyPosition = "events:position"

	prefixEnded   = "post:"
	prefixRequest = "request:"
	prefixLast    = "last:"
	prefixStall   = "stall:"
)

// lineKeys names the keys of a line: each room's stream, the schedule, and the leases.
type lineKeys struct{ stream, due, holds string }

var (
	postLine  = lineKeys{"room:", "due", "holds"}
	eventLine = lineKeys{"fanout:", "events:due", "events:holds"}
)

// sharedKeys are the keys that lua/post.lua takes first, for each shard.
var sharedKeys = func() (all [store.Shards][]string) {
	for shard := range store.Shard(store.Shards) {
		for _, name := range []string{keyPosts, postLine.due, postLine.holds, keyLoad, keyAges, keyAlarms, keyTroubles, keyPaused} {
			all[shard] = append(all[shard], shard.Key(name))
		}
	}
	return all
}()

// lineKeysOf returns the keys with which a post joins its line.
func lineKeysOf(shard store.Shard, p *Post) []string {
	keys := slices.Grow(slices.Clone(sharedKeys[shard]), 8)
	return append(keys, shard.Key(postLine.stream+p.Room), shard.Key(prefixEnded+p.ID), shard.Key(prefixRequest+p.ID))
}

// eventKeysOf returns the keys with which an event joins its line.
func eventKeysOf(shard store.Shard, room string) []string {
	return []string{shard.Key(eventLine.stream + room), shard.Key(eventLine.due), shard.Key(keyEventAge), shard.Key(keyPosition)}
}
