package outbox

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
)

// Check is an operator's condition for changing a post. It sees the very record that the change replaces,
// so a post that has moved on since the operator looked is left alone.
type Check func(*Post) error

// operate is update for the operator.
func (o *Outbox) operate(ctx context.Context, id string, checks []Check, edit func(*Post) error) (*Post, error) {
	return o.update(ctx, id, true, func(p *Post) error {
		for _, check := range checks {
			if err := check(p); err != nil {
				return err
			}
		}
		return edit(p)
	})
}

// Retry tries again whatever is wrong with a post: it ends a backoff, queues a post that ended badly,
// or repeats a fan-out that failed. An unknown post may then appear twice.
func (o *Outbox) Retry(ctx context.Context, id string, checks ...Check) (*Post, error) {
	return o.operate(ctx, id, checks, func(p *Post) error {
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

// Retriable reports whether Postern still has what Retry needs.
func (p *Post) Retriable() bool { return p.inLine || p.keepsRequest() || len(p.Unlisted) > 0 }

// Discard gives a post up, or its failed fan-out, and takes it off the operator's lists.
// If the post was still queued, its sender is told.
func (o *Outbox) Discard(ctx context.Context, id string, checks ...Check) (*Post, error) {
	return o.operate(ctx, id, checks, func(p *Post) error {
		if p.State == Delivered && len(p.Unlisted) == 0 {
			return ErrDelivered
		}
		o.giveUpOn(ctx, p)
		return nil
	})
}

func (o *Outbox) giveUpOn(ctx context.Context, p *Post) {
	if p.State == Queued {
		route, _ := o.route(ctx, p.Route)
		o.policy(route).abandon(p, ReasonDiscarded)
	}
	p.inLine, p.Dismissed, p.Unlisted = false, true, nil
}

// MarkDelivered takes the operator's word that the backend has a post, and fans it out. The event id may be "".
func (o *Outbox) MarkDelivered(ctx context.Context, id, eventID string, checks ...Check) (*Post, error) {
	return o.operate(ctx, id, checks, func(p *Post) error {
		if p.State == Delivered {
			return errSame
		}
		o.vouch(p, eventID)
		return nil
	})
}

// Persist repeats a change while the post is in flight, for as long as one attempt can take.
func (o *Outbox) Persist(ctx context.Context, change func() (*Post, error)) (*Post, error) {
	deadline := time.Now().Add(o.cfg.Load().Delivery.Timeout.Duration + leaseLength + poll)
	for {
		p, err := change()
		if !errors.Is(err, ErrInFlight) || time.Now().After(deadline) || !store.Sleep(ctx, 20*time.Millisecond) {
			return p, err
		}
	}
}

// Distrust makes every queued post unsure, and returns how many there are. After a restore, any of them
// may have been sent since the backup. No replica may be delivering meanwhile.
func (o *Outbox) Distrust(ctx context.Context) (int, error) {
	var count atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(256)
	err := o.Each(ctx, Filter{List: InLine}, func(queued *Post) {
		group.Go(func() error {
			_, err := o.update(ctx, queued.ID, false, func(p *Post) error {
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
