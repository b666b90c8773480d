package outbox

import (
	"context"
	"errors"
	"slices"

	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/store"
)

// Depth returns how many posts a room has in line. Each command has one key, so a Cluster answers even while it moves the slot.
func (o *Outbox) Depth(ctx context.Context, room string) (int64, error) {
	shard := store.ShardOf(room)
	busy, err := o.store.Do(ctx, "HEXISTS", shard.Key(keyState), "#"+room)
	if store.Int(busy) == 0 {
		return 0, err
	}
	streamed, err := o.store.Do(ctx, "XLEN", shard.Key(postLine.stream+room))
	return max(store.Int(streamed), 1), err // a solo post has no stream
}

// Ahead returns how many posts stand before one that is in line, and the first of them, which may be nil.
func (o *Outbox) Ahead(ctx context.Context, p *Post) (count int, head *Post, err error) {
	first := ""
	for after := ""; ; {
		entries, more, err := o.lineEntries(ctx, p.Room, after, 1000)
		if err != nil {
			return 0, nil, err
		}
		if i := slices.IndexFunc(entries, func(e entry) bool { return e.id == p.ID }); i >= 0 {
			entries, more = entries[:i], false
		} else if !more { // it has just left
			return 0, nil, nil
		}
		if count == 0 && len(entries) > 0 {
			first = entries[0].id
		}
		count += len(entries)
		if !more {
			break
		}
		after = entries[len(entries)-1].cursor
	}
	if head, err = o.Get(ctx, first); errors.Is(err, ErrNotFound) {
		return count, nil, nil
	}
	return count, head, err
}

// Announcing reports whether a post's end is still waiting to become inbox rows.
func (o *Outbox) Announcing(ctx context.Context, p *Post) (bool, error) {
	events, err := o.waitingEvents(ctx, p.Room)
	return slices.ContainsFunc(events, func(e inbox.Event) bool { return e.ID == p.ID && e.At == p.Ended }), err
}

// waitingEvents returns the whole of a room's second line.
func (o *Outbox) waitingEvents(ctx context.Context, room string) (events []inbox.Event, err error) {
	for from := int64(0); ; from = events[len(events)-1].Position + 1 {
		reply, err := o.store.Do(ctx, "XRANGE", store.ShardOf(room).Key(eventLine.stream+room), store.Itoa(from), "+", "COUNT", store.Itoa(eventsAtOnce))
		if err != nil {
			return nil, err
		}
		entries, err := reply.AsXRange()
		for _, stored := range entries {
			e := inbox.Event{Position: store.Atoi(stored.ID[:len(stored.ID)-len("-0")])}
			err = errors.Join(err, store.Decode([]byte(stored.FieldValues["e"]), &e))
			events = append(events, e)
		}
		if err != nil || len(entries) < eventsAtOnce {
			return events, err
		}
	}
}
