package inbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/cache"
	"github.com/postern/postern/internal/store"
)

const (
	// fetchEvery is the least time between two fetches of one room's members.
	fetchEvery = 250 * time.Millisecond
	// maxAskers is how many senders' credentials are tried.
	maxAskers = 8
)

var errOvertaken = errors.New("another replica has taken over this fan-out")

// plan is a batch of events, with the member list that was frozen for it.
type plan struct {
	events  []Event
	members []string // sorted
	listed  bool
}

// plan settles, once and for all, which events go together and who the members are. A repeat gets the same
// answer, whatever the backend says by then. It also returns how long to leave the room, from the call's start.
func (in *Inbox) plan(ctx context.Context, line string, events []Event) (p plan, rest time.Duration, err error) {
	// The backend's replies may name another room than the line's, and a batch has one list.
	room := ""
	for i, e := range events {
		if len(e.To) == 0 && room == "" {
			room = e.Room
		} else if len(e.To) == 0 && e.Room != room {
			events = events[:i]
			break
		}
	}
	var list []byte
	if room != "" {
		if list, rest, err = in.list(ctx, line, room, events); err != nil {
			return p, rest, err
		}
	}
	reply, err := in.store.Commit(store.ShardOf(line), freezeScript, []string{membersKey(line)},
		store.Itoa(events[0].Position), store.Itoa(events[len(events)-1].Position), room, store.Arg(list), store.Ms(in.memory()))
	if err != nil {
		return p, rest, err
	}
	frozen := store.Strings(reply)
	last := slices.IndexFunc(events, func(e Event) bool { return e.Position == store.Atoi(frozen[0]) })
	if last < 0 {
		return p, rest, errOvertaken
	}
	if frozen[1] != "yours" {
		list = []byte(frozen[1])
	}
	p = plan{events: events[:last+1], listed: len(list) > 0}
	if p.listed {
		err = store.Decode(list, &p.members)
	}
	return p, rest, err
}

// list fetches a room's members, encoded. It returns none if the last known list is to be used.
func (in *Inbox) list(ctx context.Context, line, room string, events []Event) (list []byte, rest time.Duration, err error) {
	cfg := in.cfg.Load()
	recipients := cfg.Recipients
	if recipients == nil || recipients.Request.IsZero() {
		return nil, 0, nil
	}
	if ttl := recipients.CacheTTL.Duration; ttl > 0 {
		reply, err := in.store.Do(ctx, "HMGET", membersKey(line), "room", "fetched")
		if known := store.Strings(reply); err != nil || known[0] == room && store.Now().Sub(store.Millis(store.Atoi(known[1]))) < ttl {
			return nil, 0, err
		}
	}
	if in.backend.Unreachable() {
		return nil, 2 * fetchEvery, errors.New("the backend is down")
	}
	members, err := in.ask(ctx, room, events)
	waited := store.Now().Sub(events[0].At)
	switch {
	case err == nil:
		slices.Sort(members)
		return store.Encode(members), fetchEvery, nil
	case errors.Is(err, backend.ErrRefused), waited > cfg.Delivery.ExpireAfter.Duration:
		in.t.Log.Warn("members could not be listed: using the last known list, if there is one", "room", room, "error", err)
		return nil, fetchEvery, nil
	}
	rest = min(max(waited/2, cfg.Delivery.Backoff.Min, fetchEvery), max(cfg.Delivery.Backoff.Max, fetchEvery))
	if busy, ok := errors.AsType[*backend.Busy](err); ok {
		rest = max(rest, min(time.Until(busy.RetryAt), time.Hour))
	}
	return nil, rest, err
}

// ask tries the senders' credentials, newest first, until the backend takes some.
func (in *Inbox) ask(ctx context.Context, room string, events []Event) ([]string, error) {
	recipients := in.cfg.Load().Recipients
	var tried []string
	err := fmt.Errorf("%w: no sender's credentials are at hand", backend.ErrRefused)
	for _, e := range slices.Backward(events) {
		if len(e.To) > 0 || slices.Contains(tried, e.Sender) {
			continue
		}
		var caller backend.Message
		if in.store.OpenRecord(e.Caller, CallerBinding(e.ID), &caller) != nil && len(recipients.Headers) == 0 {
			continue
		}
		var members []string
		members, err = in.backend.Members(ctx, recipients, room, &caller)
		if tried = append(tried, e.Sender); !errors.Is(err, backend.ErrRefused) || len(tried) == maxAskers || len(recipients.Headers) > 0 {
			return members, err
		}
	}
	return nil, err
}

// Roster returns the last known list of a room's members, sorted, or nil. It may be a second old. Do not change it.
func (in *Inbox) Roster(ctx context.Context, room string) ([]string, error) {
	return cache.Load(in.rosters, room, func() ([]string, error) { return in.storedList(ctx, room) })
}

func (in *Inbox) storedList(ctx context.Context, room string) (members []string, err error) {
	reply, err := in.store.Do(ctx, "HGET", membersKey(room), "list")
	if list := store.Strings(reply)[0]; list != "" {
		err = store.Decode([]byte(list), &members)
	}
	return members, err
}
