package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/store"
)

var (
	forgetScript      = store.LoadScript(lua, "forget")
	seizeEventsScript = store.LoadScript(lua, "seize_events")
	dropEventsScript  = store.LoadScript(lua, "drop_events")
)

// ErrFanningOut is the error of an erasure that has waited in vain for a fan-out.
var ErrFanningOut = errors.New("a fan-out is under way, and cannot be changed until it ends")

// erasedAtOnce is how many posts or rooms an erasure works on together.
const erasedAtOnce = 32

// Erased counts what an erasure found.
type Erased struct {
	Queued int64 // posts in line, with their requests
	Ended  int64 // records of other posts, with their replies and requests
	Events int64 // that were waiting to become rows
	Lists  int64 // of a room's members
}

// Erase deletes the posts that an erasure covers, and stops them from making any more rows; the rows that they
// have made are then the inbox's to erase. Nobody is told, and their keys are forgotten. Posts that arrive
// meanwhile may stay. After an error, another call does the rest.
//
// It follows a post's own way, so that nothing slips behind it: the line, the fan-out, and then the record.
func (o *Outbox) Erase(ctx context.Context, x inbox.Erasure) (Erased, error) {
	queued, err := o.eraseQueued(ctx, x)
	n := Erased{Queued: int64(len(queued))}
	if err == nil {
		n.Events, n.Lists, err = o.eraseFanouts(ctx, x)
	}
	if err == nil {
		n.Ended, err = o.eraseEnded(ctx, x, queued)
	}
	if err == nil && !x.DryRun {
		err = o.eraseNotes(ctx, x)
	}
	return n, err
}

func (o *Outbox) eraseQueued(ctx context.Context, x inbox.Erasure) (map[string]bool, error) {
	var ids []string
	if err := o.Each(ctx, Filter{List: InLine, Room: x.Room, Sender: x.User}, func(p *Post) { ids = append(ids, p.ID) }); err != nil {
		return nil, err
	}
	queued := map[string]bool{}
	var group errgroup.Group
	group.SetLimit(erasedAtOnce)
	for _, id := range slices.Backward(ids) { // from the tail, so that none is sent for having become the head
		queued[id] = true
		if x.DryRun {
			continue
		}
		group.Go(func() error {
			_, err := o.Persist(ctx, func() (*Post, error) {
				return o.update(ctx, id, false, func(p *Post) error {
					if !p.inLine {
						return errSame
					}
					o.giveUpOn(ctx, p)
					p.erased, p.LookAt = true, 0
					return nil
				})
			})
			if errors.Is(err, ErrNotFound) {
				return nil
			}
			return err
		})
	}
	return queued, group.Wait()
}

// eraseEnded does not count the posts that were counted while they were queued.
func (o *Outbox) eraseEnded(ctx context.Context, x inbox.Erasure, counted map[string]bool) (int64, error) {
	var count atomic.Int64
	err := o.store.Each(ctx, prefixEnded, func(shard store.Shard, id string) error {
		if x.Room != "" && shard != store.ShardOf(x.Room) {
			return nil
		}
		p, err := o.load(ctx, id, false)
		if errors.Is(err, ErrNotFound) {
			return nil
		} else if err != nil || !x.Covers(p.Room, p.Sender) {
			return err
		}
		if !counted[id] {
			count.Add(1)
		}
		if !x.DryRun {
			_, err = o.store.Commit(shard, forgetScript, []string{shard.Key(prefixEnded + id), shard.Key(prefixRequest + id), shard.Key(keyAlarms), shard.Key(keyTroubles)}, id)
		}
		return err
	})
	return count.Load(), err
}

// eraseNotes deletes the small keys that are named after a room or a sender.
func (o *Outbox) eraseNotes(ctx context.Context, x inbox.Erasure) error {
	err := o.store.Each(ctx, prefixStall, func(shard store.Shard, account string) error {
		if x.Room != "" && strings.HasPrefix(account, string(store.Join(x.Room))) || x.User != "" && strings.HasSuffix(account, string(store.Join(x.User))) {
			return o.store.Delete(shard, shard.Key(prefixStall+account))
		}
		return nil
	})
	if shard := store.ShardOf(x.Room); err == nil && x.Room != "" {
		err = o.store.Delete(shard, shard.Key(prefixLast+x.Room))
	}
	return err
}

func (o *Outbox) eraseFanouts(ctx context.Context, x inbox.Erasure) (events, lists int64, err error) {
	waiting, err := store.EachShard(func(shard store.Shard) ([]string, error) {
		reply, err := o.store.Do(ctx, "ZRANGE", shard.Key(keyEventAge), "0", "-1")
		return store.Strings(reply), err
	})
	if err != nil {
		return 0, 0, err
	}
	listed, err := o.inbox.Lists(ctx, x)
	if err != nil {
		return 0, 0, err
	}
	rooms := map[string]bool{} // whether the room's list is to change
	for i, room := range slices.Concat(waiting, listed) {
		rooms[room] = i >= len(waiting)
	}
	var count atomic.Int64
	var group errgroup.Group
	group.SetLimit(erasedAtOnce)
	for room, listed := range rooms {
		group.Go(func() error {
			events, err := o.waitingEvents(ctx, room)
			doomed, addressed := covered(x, events)
			count.Add(int64(len(doomed)))
			if err != nil || x.DryRun || len(doomed) == 0 && !addressed && !listed {
				return err
			}
			for deadline := time.Now().Add(2 * leaseLength); ; {
				if err = o.eraseFanout(ctx, x, room); !errors.Is(err, ErrFanningOut) {
					return err
				}
				if time.Now().After(deadline) || !store.Sleep(ctx, 50*time.Millisecond) {
					return fmt.Errorf("room %q: %w", room, err)
				}
			}
		})
	}
	err = group.Wait()
	return count.Load(), int64(len(listed)), err
}

// covered returns the positions of the events that are to be erased, and whether any other is addressed to the
// erased user. Such an event needs nothing of the backend, so it is left to finish, and its row is then erased.
func covered(x inbox.Erasure, events []inbox.Event) (positions []string, addressed bool) {
	for _, e := range events {
		if x.Covers(e.Room, e.Sender) {
			positions = append(positions, store.Itoa(e.Position))
		} else if slices.Contains(e.To, x.User) {
			addressed = true
		}
	}
	return positions, addressed
}

// eraseFanout changes a room's waiting events and its member list, between two batches and under the lease
// that a batch would need. In the middle of one, the watermarks would no longer fit, and rows would be missed.
func (o *Outbox) eraseFanout(ctx context.Context, x inbox.Erasure, room string) error {
	shard, token, asked := store.ShardOf(room), newToken(), time.Now()
	keys := eventKeys(shard, room)
	stream, due, holds := keys[0], keys[1], keys[2]
	fenced := func(script *store.Script, keys []string, args ...string) error {
		held, err := o.store.Commit(shard, script, keys, append([]string{room, token}, args...)...)
		if err == nil && store.Int(held) == 0 {
			return ErrFanningOut
		}
		return err
	}
	if err := fenced(seizeEventsScript, []string{due, holds}, store.Ms(leaseLength)); err != nil {
		return err
	}
	lease := o.events.hold(room, token, asked, leaseLength)
	defer func() {
		_ = fenced(finishEventsScript, keys, "0", "0") // or the lease runs out
		lease.drop()
		o.events.wake(shard)
	}()

	events, err := o.waitingEvents(ctx, room)
	doomed, busy := covered(x, events)
	if err == nil && !busy && len(events) > 0 {
		busy, err = o.inbox.Begun(ctx, room, events[0].Position)
	}
	for some := range slices.Chunk(doomed, eventsAtOnce) {
		if err == nil && !busy {
			err = fenced(dropEventsScript, []string{stream, holds}, some...)
		}
	}
	switch {
	case err != nil:
		return err
	case busy || !lease.valid():
		return ErrFanningOut
	}
	return o.inbox.EraseList(ctx, x, room)
}
