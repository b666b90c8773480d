package outbox

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/store"
)

var lineScript = store.LoadScript(lua, "line")

// readLine returns how many posts a room has in line, and up to count of those that follow a cursor.
func (o *Outbox) readLine(ctx context.Context, room, after string, count int) (depth int64, entries []entry, err error) {
	shard := store.ShardOf(room)
	answer, err := o.store.Eval(ctx, lineScript, []string{shard.Key(keyState), shard.Key(postLine.stream + room)}, room, cmp.Or(after, "0-0"), store.Itoa(count))
	reply := store.Strings(answer)
	for pair := range slices.Chunk(reply[1:], 2) {
		entries = append(entries, entry{pair[0], pair[1]})
	}
	return store.Atoi(reply[0]), entries, err
}

// Depth returns how many posts a room has in line.
func (o *Outbox) Depth(ctx context.Context, room string) (int64, error) {
	depth, _, err := o.readLine(ctx, room, "", 1)
	return depth, err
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
