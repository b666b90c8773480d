package outbox

import (
	"context"
	"sync"
	"time"

	"github.com/postern/postern/internal/store"
)

var statsScript = store.LoadScript(lua, "stats")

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
	shards, err := store.EachShard(func(shard store.Shard) ([][]string, error) {
		k := &shardKeys[shard]
		reply, err := o.store.Eval(ctx, statsScript, []string{k.ages, k.due, k.eventAges, k.troubles}, ranges...)
		return [][]string{store.Strings(reply)}, err
	})
	if err != nil {
		return Stats{}, err
	}
	age := func(since string) time.Duration {
		if at := store.Millis(store.Atoi(since)); at != 0 {
			return store.Now().Sub(at)
		}
		return 0
	}
	var s Stats
	for _, n := range shards {
		s.Posts, s.Oldest = s.Posts+store.Atoi(n[0]), max(s.Oldest, age(n[1]))
		s.Rooms += store.Atoi(n[2])
		s.FanoutRooms, s.FanoutOldest = s.FanoutRooms+store.Atoi(n[3]), max(s.FanoutOldest, age(n[4]))
		for i, count := range n[5:] {
			s.Troubles[TroubleStuck+Trouble(i)] += store.Atoi(count)
		}
	}
	return s, nil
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
