package outbox

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/store"
)

var statsScript = store.LoadScript(lua, "stats")

// Trouble is a kind of post that the operator should see.
type Trouble int

// The kinds.
const (
	InLine         Trouble = iota // no trouble; in a Filter, all the posts in line
	TroubleStuck                  // holds up its room: it has had setbacks, or ended badly and blocks
	TroubleFailed                 // has left the line
	TroubleUnknown                // likewise
	TroubleFanout                 // was delivered, but made no rows
	troubleKinds
)

// score ranks a post in its shard's troubles: by kind, and then by time.
func (t Trouble) score(at store.Millis) int64 { return int64(t)*1e13 + int64(at) }

// trouble returns the post's score in troubles, or zero.
func (p *Post) trouble() int64 {
	switch {
	case p.Blocks(), p.State == Queued && p.Setbacks > 0:
		return TroubleStuck.score(p.Queued)
	case len(p.Unlisted) > 0:
		return TroubleFanout.score(p.Ended)
	case p.State == Failed && !p.Dismissed:
		return TroubleFailed.score(p.Ended)
	case p.State == Unknown && !p.Dismissed:
		return TroubleUnknown.score(p.Ended)
	}
	return 0
}

// Trouble returns the kind of trouble that the post is in, or zero.
func (p *Post) Trouble() Trouble { return Trouble(p.trouble() / TroubleStuck.score(0)) }

// Stats counts the work in Valkey, for all replicas together.
type Stats struct {
	Posts, Rooms int64 // in line; Posts includes those being sent
	Oldest       time.Duration
	FanoutRooms  int64 // with events that have not all become rows
	FanoutOldest time.Duration
	Troubles     [troubleKinds]int64
}

// Stats makes one quick call to each shard.
func (o *Outbox) Stats(ctx context.Context) (Stats, error) {
	var ranges []string
	for kind := TroubleStuck; kind < troubleKinds; kind++ {
		ranges = append(ranges, store.Itoa(kind.score(0)), store.Itoa((kind + 1).score(-1)))
	}
	var (
		s     Stats
		mu    sync.Mutex
		group errgroup.Group
	)
	age := func(since string) time.Duration {
		if at := store.Millis(store.Atoi(since)); at != 0 {
			return store.Now().Sub(at)
		}
		return 0
	}
	for shard := range store.Shard(store.Shards) {
		group.Go(func() error {
			reply, err := o.store.Eval(ctx, statsScript, []string{
				shard.Key(keyAges), shard.Key(postLine.due), shard.Key(keyEventAge), shard.Key(keyTroubles),
			}, ranges...)
			if err != nil {
				return err
			}
			n := store.Strings(reply)
			mu.Lock()
			defer mu.Unlock()
			s.Posts, s.Rooms = s.Posts+store.Atoi(n[0]), s.Rooms+store.Atoi(n[2])
			s.FanoutRooms += store.Atoi(n[3])
			s.Oldest, s.FanoutOldest = max(s.Oldest, age(n[1])), max(s.FanoutOldest, age(n[4]))
			for i, count := range n[5:] {
				s.Troubles[TroubleStuck+Trouble(i)] += store.Atoi(count)
			}
			return nil
		})
	}
	err := group.Wait()
	return s, err
}

// observe publishes Stats as gauges. Every replica reports the same values.
func (o *Outbox) observe() {
	var (
		mu    sync.Mutex
		stats Stats
		err   error
		at    time.Time
	)
	gauge := func(name, unit, help string, value func(*Stats) float64) {
		o.t.Gauge(name, unit, help, func() (float64, bool) {
			mu.Lock()
			defer mu.Unlock()
			if time.Since(at) > 20*time.Millisecond { // one reading serves the whole scrape
				stats, err = o.Stats(o.life)
				at = time.Now()
			}
			return value(&stats), err == nil
		})
	}
	gauge("outbox.depth", "", "Posts in line.", func(s *Stats) float64 { return float64(s.Posts) })
	gauge("outbox.rooms", "", "Rooms with posts in line.", func(s *Stats) float64 { return float64(s.Rooms) })
	gauge("outbox.age", "s", "How long the oldest post has been in line.", func(s *Stats) float64 { return s.Oldest.Seconds() })
	gauge("fanout.rooms", "", "Rooms with a fan-out to do.", func(s *Stats) float64 { return float64(s.FanoutRooms) })
	gauge("fanout.age", "s", "How long the oldest fan-out has waited.", func(s *Stats) float64 { return s.FanoutOldest.Seconds() })
	for kind, name := range map[Trouble]string{TroubleStuck: "stuck", TroubleFailed: "failed", TroubleUnknown: "unknown", TroubleFanout: "unlisted"} {
		gauge("outbox."+name, "", "Posts that the operator should see, of the kind "+name+".", func(s *Stats) float64 { return float64(s.Troubles[kind]) })
	}
}

// Busy reports whether a room has posts in line.
func (o *Outbox) Busy(ctx context.Context, room string) (bool, error) {
	reply, err := o.store.Do(ctx, "EXISTS", store.ShardOf(room).Key(postLine.stream+room))
	return store.Int(reply) > 0, err
}
