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

// append gives each user a row for each event. The shards go side by side, and each one's chunks in order.
// It returns the chunks that were not written already.
func (in *Inbox) append(ctx context.Context, room string, run []Event, users []string) ([]chunk, error) {
	var byShard [store.Shards][]string
	for _, user := range users {
		shard := store.ShardOf(user)
		byShard[shard] = append(byShard[shard], user)
	}
	rows, sent := make([]string, len(run)), map[string][]int{}
	for i, e := range run {
		rows[i] = e.row()
		sent[e.Sender] = append(sent[e.Sender], i)
	}
	size := min(max(chunkRows/len(run), 1), chunkUsers)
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
				c := chunk{users: users[offset:min(offset+size, len(users))]}
				err := inFlight.Acquire(ctx, int64(len(c.users)))
				if err != nil {
					return err
				}
				c.cursor, err = in.write(room, run, rows, sent, c.users, offset)
				if inFlight.Release(int64(len(c.users))); err != nil {
					return err
				}
				if c.cursor.stamp != 0 {
					written[shard] = append(written[shard], c)
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(written[:]...), err
}

// write appends one chunk, and returns the cursor of its last row: zero if the chunk was written before.
// The users are those of one shard from offset on, and sent lists each sender's events.
func (in *Inbox) write(room string, run []Event, rows []string, sent map[string][]int, users []string, offset int) (Cursor, error) {
	cfg, shard := in.cfg.Load(), store.ShardOf(users[0])
	keys := append(make([]string, 0, 3+len(users)), markKey(shard, room), stampKey(shard))
	schedule, pushAfter := []string(nil), ""
	if cfg.Push != nil {
		schedule, pushAfter = []string{scheduleKey(shard)}, store.Ms(cfg.Push.After.Duration)
	}
	args := append([]string{
		store.Itoa(run[len(run)-1].Position), store.Itoa(offset), store.Ms(in.memory()),
		store.Itoa(cfg.Inbox.MaxRows), store.Ms(cfg.Inbox.Retention.Duration), pushAfter, store.Itoa(len(rows)),
	}, rows...)
	for u, user := range users {
		keys = append(keys, rowsKey(shard, user))
		for _, i := range sent[user] {
			args = append(args, store.Itoa(u+1), store.Itoa(i+1), store.Arg(store.Encode(own{ID: run[i].ID, Key: run[i].Key, Reason: run[i].Reason})))
		}
	}
	defer in.t.InboxInsert.Since(time.Now())
	reply, err := in.store.Commit(shard, appendScript, append(keys, schedule...), args...)
	last := Cursor{stamp: uint64(store.Int(reply)), row: true}
	if err == nil && last.stamp != 0 {
		in.t.Rows.Add(len(users) * len(rows))
	}
	return last, err
}
