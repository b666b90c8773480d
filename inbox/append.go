package inbox

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/postern/postern/internal/store"
)

// Valkey does one thing at a time, so these bound how long one room's rows can keep the others' posts waiting.
const (
	chunkUsers    = 256
	chunkRows     = 4096
	usersInFlight = 1024
	// A room with more users than this keeps Valkey busy for long, and so has only one chunk's worth in flight.
	hugeRoom = 16 * usersInFlight
)

// chunk is some users of one shard, whose inboxes now end at cursor.
type chunk struct {
	users  []string
	cursor Cursor
}

// batch is a run of a room's events, as the rows that every chunk gets.
type batch struct {
	room   string
	events []Event
	rows   []string
	sent   map[string][]int // each sender's events, by index
}

func newBatch(room string, events []Event) *batch {
	b := &batch{room: room, events: events, rows: make([]string, len(events)), sent: map[string][]int{}}
	for i, e := range events {
		b.rows[i] = e.row()
		b.sent[e.Sender] = append(b.sent[e.Sender], i)
	}
	return b
}

// append gives each user a row for each event. The shards go side by side, and each one's chunks in order.
// It returns the chunks that were not written already.
func (in *Inbox) append(ctx context.Context, b *batch, users []string) ([]chunk, error) {
	var byShard [store.Shards][]string
	for _, user := range users {
		shard := store.ShardOf(user)
		byShard[shard] = append(byShard[shard], user)
	}
	size := min(max(chunkRows/len(b.rows), 1), chunkUsers)
	chunks := usersInFlight / chunkUsers
	if len(users) > hugeRoom {
		chunks = 1
	}
	inFlight := semaphore.NewWeighted(int64(chunks * size))

	var written [store.Shards][]chunk
	group, ctx := errgroup.WithContext(ctx)
	for shard, users := range byShard {
		if len(users) == 0 {
			continue
		}
		group.Go(func() error {
			for offset := 0; offset < len(users); offset += size {
				some := users[offset:min(offset+size, len(users))]
				if err := inFlight.Acquire(ctx, int64(len(some))); err != nil {
					return err
				}
				last, err := in.write(b, some, offset)
				inFlight.Release(int64(len(some)))
				if err != nil {
					return err
				}
				if last.stamp != 0 {
					written[shard] = append(written[shard], chunk{some, last})
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(written[:]...), err
}

// write appends one chunk, and returns the cursor of its last row: zero if the chunk was written before.
// The users are those of one shard from offset on.
func (in *Inbox) write(b *batch, users []string, offset int) (Cursor, error) {
	cfg, shard := in.cfg.Load(), store.ShardOf(users[0])
	keys := append(make([]string, 0, 3+len(users)), markKey(shard, b.room), stampKey(shard))
	for _, user := range users {
		keys = append(keys, rowsKey(shard, user))
	}
	pushAfter := ""
	if cfg.Push != nil {
		keys, pushAfter = append(keys, scheduleKey(shard)), store.Ms(cfg.Push.After.Duration)
	}
	args := append([]string{
		store.Itoa(b.events[len(b.events)-1].Position), store.Itoa(offset), store.Ms(in.memory()),
		store.Itoa(cfg.Inbox.MaxRows), store.Ms(cfg.Inbox.Retention.Duration), pushAfter, store.Itoa(len(b.rows)),
	}, b.rows...)
	for u, user := range users {
		for _, i := range b.sent[user] {
			args = append(args, store.Itoa(u+1), store.Itoa(i+1), b.events[i].ownPart())
		}
	}
	defer in.t.InboxInsert.Since(time.Now())
	reply, err := in.store.Commit(shard, appendScript, keys, args...)
	if err != nil || store.Int(reply) == 0 {
		return Cursor{}, err
	}
	in.t.Rows.Add(len(users) * len(b.rows))
	return Cursor{stamp: uint64(store.Int(reply)), row: true}, nil
}
