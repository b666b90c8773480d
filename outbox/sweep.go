package outbox

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/store"
)

var sweepScript = store.LoadScript(lua, "sweep")

const (
	sweepAtOnce  = 128
	sweepWorkers = 8
)

// sweep sees to the posts of a shard whose time comes while nobody is working on them: it ends those that
// have expired or lingered, wherever they stand in line, and looks again for those that ended as unknown.
func (o *Outbox) sweep(ctx context.Context, shard store.Shard) {
	for store.Sleep(ctx, poll) {
		for skip, more := 0, true; more && ctx.Err() == nil; {
			var left int
			left, more = o.sweepOnce(ctx, shard, skip)
			skip += left
		}
	}
}

// sweepOnce returns how many posts it had to leave where they were, and whether there may be more.
func (o *Outbox) sweepOnce(ctx context.Context, shard store.Shard, skip int) (left int, more bool) {
	delivery, now := &o.cfg.Load().Delivery, store.Now()
	args := []string{store.Itoa(now.Add(-delivery.ExpireAfter.Duration)), store.Itoa(now), store.Itoa(skip), store.Itoa(sweepAtOnce)}
	for _, kind := range []Trouble{TroubleFailed, TroubleUnknown, TroubleFanout} {
		args = append(args, store.Itoa(kind.score(0)), store.Itoa(kind.score(now.Add(-delivery.Remember.Duration))))
	}
	reply, err := o.store.Eval(ctx, sweepScript, []string{shard.Key(keyAges), shard.Key(keyAlarms), shard.Key(keyTroubles)}, args...)
	if err != nil {
		return 0, false
	}
	ids := store.Strings(reply)
	var group errgroup.Group
	var stayed atomic.Int64
	group.SetLimit(sweepWorkers)
	for _, id := range ids {
		group.Go(func() error {
			p, err := o.Lapse(ctx, id)
			switch {
			case errors.Is(err, ErrNotFound):
				_, err = o.store.Do(ctx, "ZREM", shard.Key(keyAlarms), id)
			case err == nil && p.State == Unknown && p.LookAt != 0 && p.LookAt <= now:
				err = o.lookLate(ctx, id)
			case err == nil && (p.inLine || p.Ended < now):
				stayed.Add(1)
			}
			if err != nil {
				stayed.Add(1)
			}
			return nil
		})
	}
	_ = group.Wait()
	return int(stayed.Load()), len(ids) >= sweepAtOnce
}

// Lapse ends a queued post whose time is up, as the sweep soon would, and returns the post as it then stands.
func (o *Outbox) Lapse(ctx context.Context, id string) (*Post, error) {
	return o.update(ctx, id, false, func(p *Post) error {
		route, _ := o.route(ctx, p.Route)
		rules := o.policy(route)
		if !p.inLine || rules.now.Sub(p.Queued) < rules.ExpireAfter.Duration && p.Blocks() || p.State == Queued && !rules.lapse(p) {
			return errSame
		}
		p.inLine = false
		return nil
	})
}

// lookLate looks once more for a post that ended as unknown. It first moves the next look further off,
// which also keeps other replicas from making this one.
func (o *Outbox) lookLate(ctx context.Context, id string) error {
	mine := false
	p, err := o.update(ctx, id, true, func(p *Post) error {
		now := store.Now()
		mine = p.State == Unknown && p.LookAt != 0 && p.LookAt <= now
		if !mine {
			return errSame
		}
		since := now.Sub(p.Ended)
		p.LookAt = now.Add(min(max(since/2, poll), 5*time.Minute))
		if since >= lateLookups {
			p.LookAt = 0
		}
		return nil
	})
	if err != nil || !mine || o.backend.Unreachable() {
		return err
	}
	route, err := o.route(ctx, p.Route)
	if err != nil || route.Lookup == nil {
		return err
	}
	request, err := o.openRequest(p)
	if err != nil {
		return err
	}
	found := o.lookup(ctx, route, p, request, p.After)
	if !found.Found {
		return nil
	}
	_, err = o.update(ctx, id, true, func(p *Post) error {
		if p.State != Unknown {
			return errSame
		}
		o.vouch(p, found.EventID)
		return nil
	})
	return err
}

// vouch makes a post delivered on other evidence than the backend's reply.
func (o *Outbox) vouch(p *Post, eventID string) {
	o.policy(nil).deliver(p, eventID)
	p.Reply, p.inLine = nil, false
}
