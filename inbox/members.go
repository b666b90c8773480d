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

// list fetches a room's members, encoded. It returns none if the last known list is to be used.
func (in *Inbox) list(ctx context.Context, line, room string, events []Event) (list []byte, rest time.Duration, err error) {
	cfg := in.cfg.Load()
	recipients := cfg.Recipients
	if recipients == nil || recipients.Request.IsZero() {
		return nil, 0, nil
	}
	if ttl := recipients.CacheTTL.Duration; ttl > 0 {
		reply, err := in.store.Do(ctx, "HMGET", membersKey(line), "room", "fetched")
		if err != nil {
			return nil, 0, err
		}
		known := store.Strings(reply)
		if fetched := store.Millis(store.Atoi(known[1])); known[0] == room && store.Now().Sub(fetched) < ttl {
			return nil, 0, nil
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
	case in.backend.Refuses(ctx, err), waited > cfg.Delivery.ExpireAfter.Duration:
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
		tried = append(tried, e.Sender)
		if !errors.Is(err, backend.ErrRefused) || len(tried) == maxAskers || len(recipients.Headers) > 0 {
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
