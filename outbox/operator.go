package outbox

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
)

// Retry tries again whatever is wrong with a post: it ends a backoff, queues a post that ended badly,
// or repeats a fan-out that failed. An unknown post may then appear twice.
func (o *Outbox) Retry(ctx context.Context, id string) (*Post, error) {
	return o.update(ctx, id, true, func(p *Post) error {
		switch {
		case len(p.Unlisted) > 0:
			p.Unlisted, p.relist = nil, true
		case p.State == Queued:
			p.NotBefore = 0
		default:
			p.privileged = true
			return o.requeue(p)
		}
		return nil
	})
}

// Discard gives a post up, or its failed fan-out, and takes it off the operator's lists.
// If the post was still queued, its sender is told.
func (o *Outbox) Discard(ctx context.Context, id string) (*Post, error) {
	return o.update(ctx, id, false, func(p *Post) error {
		if p.State == Delivered && len(p.Unlisted) == 0 {
			return ErrDelivered
		}
		if p.State == Queued {
			route, _ := o.route(ctx, p.Route)
			o.policy(route).abandon(p, ReasonDiscarded)
		}
		p.inLine, p.Dismissed, p.Unlisted = false, true, nil
		return nil
	})
}

// MarkDelivered takes the operator's word that the backend has a post, and fans it out. The event id may be "".
func (o *Outbox) MarkDelivered(ctx context.Context, id, eventID string) (*Post, error) {
	return o.confirm(ctx, id, eventID, func(p *Post) bool { return p.State != Delivered })
}

// Distrust makes every queued post unsure, and returns how many there are. After a restore, any of them
// may have been sent since the backup. No replica may be delivering meanwhile.
func (o *Outbox) Distrust(ctx context.Context) (int, error) {
	var count atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(256)
	err := o.eachInLine(ctx, func(id string) {
		group.Go(func() error {
			_, err := o.update(ctx, id, false, func(p *Post) error {
				if p.State != Queued {
					return errSame
				}
				rules := o.policy(nil)
				rules.doubt(p, p.Queued)
				p.record(Attempt{At: rules.now, Outcome: backend.Unsure, Status: StatusRestored})
				count.Add(1)
				return nil
			})
			if errors.Is(err, ErrNotFound) {
				return nil
			}
			return err
		})
	})
	err = errors.Join(group.Wait(), err)
	return int(count.Load()), err
}

// eachInLine visits the id of each post that is in line. It skips some if posts leave their lines meanwhile.
func (o *Outbox) eachInLine(ctx context.Context, visit func(id string)) error {
	const page = 1000
	for shard := range store.Shard(store.Shards) {
		for from, n := 0, page; n == page; from += page {
			reply, err := o.store.Do(ctx, "ZRANGE", shard.Key(keyAges), store.Itoa(from), store.Itoa(from+page-1))
			if err != nil {
				return err
			}
			ids := store.Strings(reply)
			for _, id := range ids {
				visit(id)
			}
			n = len(ids)
		}
	}
	return nil
}
