package outbox

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/cache"
	"github.com/postern/postern/internal/store"
)

var sendersScript = store.LoadScript(lua, "senders")

// allowance is the most that a sender may have queued in one shard, and a room in all.
type allowance struct{ posts, bytes, room int64 }

// recountEvery is how long the counts of a sender who is near a limit are believed.
const recountEvery = 100 * time.Millisecond

// senderLoad is what this replica last heard of a sender's queued posts in each shard. No script can see
// all the shards, so a limit is exact within one, and over several as exact as this is.
type senderLoad struct {
	shards  [store.Shards]atomic.Int64 // see weight
	mu      sync.Mutex
	counted time.Time
}

func (o *Outbox) senderLoad(ctx context.Context, sender string) *senderLoad {
	load, ok := o.loads.Get(sender)
	if !ok {
		load = o.loads.SetIfAbsent(sender, &senderLoad{})
	}
	limits := &o.cfg.Load().Limits
	if posts, bytes := load.outside(-1); 2*posts < int64(limits.SenderQueue) && 2*bytes < int64(limits.SenderBytes) {
		return load
	}
	load.mu.Lock()
	defer load.mu.Unlock()
	if time.Since(load.counted) > recountEvery {
		var wg sync.WaitGroup
		for shard := range store.Shard(store.Shards) {
			wg.Go(func() {
				if reply, err := o.store.Do(ctx, "HGET", shard.Key(keyState), "@"+sender); err == nil {
					load.note(shard, store.Int(reply))
				}
			})
		}
		wg.Wait()
		load.counted = time.Now()
	}
	return load
}

func (l *senderLoad) note(shard store.Shard, weight int64) {
	if l != nil {
		l.shards[shard].Store(weight)
	}
}

func (l *senderLoad) outside(shard store.Shard) (posts, bytes int64) {
	for other := range store.Shard(store.Shards) {
		if weight := l.shards[other].Load(); other != shard {
			posts, bytes = posts+weight%(1<<20), bytes+weight>>20
		}
	}
	return posts, bytes
}

func (l *senderLoad) allowance(shard store.Shard, limits *config.Limits) allowance {
	if l == nil {
		return allowance{1 << 20, 1 << 40, 1 << 40}
	}
	posts, bytes := l.outside(shard)
	return allowance{int64(limits.SenderQueue) - posts, int64(limits.SenderBytes) - bytes, int64(limits.RoomQueue)}
}

// member is a user in a room.
type member struct{ room, user string }

// belongs reports whether a user is on the room's last known list, or has lately had a post delivered there.
func (o *Outbox) belongs(m member, roster []string) bool {
	_, listed := slices.BinarySearch(roster, m.user)
	_, regular := o.regulars.Get(m)
	return listed || regular
}

// headroom returns how far past its limit a full room may go for a post's sender. The backend has not judged the
// posts in it, so strangers could have filled it; for those who belong there, the strangers' posts do not count.
func (o *Outbox) headroom(ctx context.Context, p *Post) int {
	roster, _ := o.inbox.Roster(ctx, p.Room)
	if !o.belongs(member{p.Room, p.Sender}, roster) {
		return 0
	}
	strangers, _ := cache.Load(o.headrooms, p.Room, func() (n int, err error) {
		reply, err := o.store.Eval(ctx, sendersScript, []string{store.ShardOf(p.Room).Key(postLine.stream + p.Room)})
		if err != nil {
			return 0, err
		}
		for pair := range slices.Chunk(store.Strings(reply), 2) {
			if !o.belongs(member{p.Room, pair[0]}, roster) {
				n += int(store.Atoi(pair[1]))
			}
		}
		return n, nil
	})
	return strangers
}
