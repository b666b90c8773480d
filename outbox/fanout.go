package outbox

import (
	"context"
	"errors"
	"slices"

	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/store"
)

var (
	claimEventsScript  = store.LoadScript(lua, "claim_events")
	finishEventsScript = store.LoadScript(lua, "finish_events")
)

// eventsAtOnce is the most events of one room that are fanned out together.
const eventsAtOnce = 512

// fanout hands a room's oldest events to the inbox, and drops those that it is done with.
func (o *Outbox) fanout(room string, claimed func()) {
	shard, token := store.ShardOf(room), newToken()
	keys := eventKeys(shard, room)
	reply, asked, _ := o.insist(o.spare, shard, claimEventsScript, keys, fixed(room, token, store.Ms(leaseLength), store.Itoa(eventsAtOnce)))
	claimed()
	if len(reply) == 0 {
		return
	}
	lease := o.events.hold(room, token, asked, leaseLength)
	defer lease.drop()
	defer context.AfterFunc(o.spare, lease.stop)() // any replica can do the rest

	var events []inbox.Event
	for pair := range slices.Chunk(reply, 2) {
		e := inbox.Event{Position: store.Atoi(pair[0])}
		if err := store.Decode([]byte(pair[1]), &e); err != nil {
			o.t.Log.Error("a fan-out's record is damaged, and holds up its room's rows", "room", room, "error", err)
			return
		}
		events = append(events, e)
	}
	progress, err := o.inbox.Fanout(lease.ctx, room, events)
	for _, e := range progress.Unlisted {
		err = errors.Join(err, o.noteUnlisted(lease.ctx, e))
	}
	next := events[0].Position
	if err != nil {
		progress.Rest = max(progress.Rest, poll/4)
		o.complaints.Do(func() { o.t.Log.Warn("a fan-out failed, and will be tried again", "room", room, "error", err) })
	} else {
		next = events[progress.Done-1].Position + 1
	}
	o.insist(o.spare, shard, finishEventsScript, keys, fixed(room, token, store.Itoa(next), store.Ms(progress.Rest)))
	o.events.wake(shard)
}

// noteUnlisted keeps an event that made no rows with its post, where the operator sees it and can retry it.
func (o *Outbox) noteUnlisted(ctx context.Context, e inbox.Event) error {
	o.t.FanoutFailures.Inc()
	o.t.Log.Error("a delivered post made no inbox rows, because its room's members could not be listed", "id", e.ID, "room", e.Room)
	_, err := o.update(ctx, e.ID, false, func(p *Post) error {
		p.Unlisted = store.Encode(e)
		return nil
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
