package outbox

import (
	"github.com/postern/postern/internal/store"
)

// The keys, all in their room's shard. lua/post.lua says what each holds.
const (
	keyState    = "state"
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
	postLine  = lineKeys{"room:", "due", keyState}
	eventLine = lineKeys{"fanout:", "events:due", "events:holds"}
)

// shardKeys holds the full names of the keys that each shard has one of.
var shardKeys = func() (all [store.Shards]struct{ state, due, ages, alarms, troubles, eventsDue, eventAges, position string }) {
	for shard := range store.Shard(store.Shards) {
		k := &all[shard]
		k.state, k.due, k.ages = shard.Key(keyState), shard.Key(postLine.due), shard.Key(keyAges)
		k.alarms, k.troubles = shard.Key(keyAlarms), shard.Key(keyTroubles)
		k.eventsDue, k.eventAges, k.position = shard.Key(eventLine.due), shard.Key(keyEventAge), shard.Key(keyPosition)
	}
	return all
}()

// roomKeys returns the first keys of lua/post.lua, which are all that a claim needs.
func roomKeys(shard store.Shard, room string) []string {
	k := &shardKeys[shard]
	return append(make([]string, 0, 5), k.state, k.due, k.ages, shard.Key(postLine.stream+room))
}

// eventKeys returns the keys of a room's second line: its events, due, holds and ages.
func eventKeys(shard store.Shard, room string) []string {
	k := &shardKeys[shard]
	return []string{shard.Key(eventLine.stream + room), k.eventsDue, shard.Key(eventLine.holds), k.eventAges}
}

// postKeys returns the keys of lua/post.lua and lua/change.lua. Most changes need only the first few.
func postKeys(shard store.Shard, p *Post, all bool) []string {
	k, keys := &shardKeys[shard], append(roomKeys(shard, p.Room), shard.Key(prefixEnded+p.ID))
	if !all {
		return keys
	}
	return append(keys, k.alarms, k.troubles, shard.Key(prefixRequest+p.ID), shard.Key(eventLine.stream+p.Room), k.eventsDue, k.eventAges, k.position)
}
