package outbox

import (
	"context"
	"slices"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
)

// Withdraw takes back a post that is neither in flight nor unsure. It also lets go of a room that the post blocks.
func (o *Outbox) Withdraw(ctx context.Context, id string) (*Post, error) {
	return o.update(ctx, id, false, func(p *Post) error {
		switch {
		case p.Blocks():
		case p.State == Delivered:
			return ErrDelivered
		case p.Unsure != 0:
			return ErrUnsure
		case p.State == Failed:
			return errSame
		default:
			o.policy(nil).abandon(p, ReasonWithdrawn)
		}
		p.inLine, p.Dismissed = false, true
		return nil
	})
}

// Resend is a sender's own retry of a post that ended badly, under the credentials of the caller's request.
// It sends even an unknown post, which may then appear twice.
func (o *Outbox) Resend(ctx context.Context, id string, caller *backend.Message) (*Post, error) {
	// The caller's request is no post, so it has nothing to say about fields in the body.
	fields := slices.DeleteFunc(slices.Clone(o.cfg.Load().Identity.Credentials), func(f config.Field) bool {
		return f.Source == config.Form || f.Source == config.JSON
	})
	return o.update(ctx, id, true, func(p *Post) error {
		route, err := o.route(ctx, p.Route)
		if err == nil {
			err = o.requeue(p)
		}
		if err == nil {
			o.refresh(p, caller, fields, route)
			p.Unverified = false
		}
		return err
	})
}

// requeue puts a post that ended badly at the tail of its line or, if it blocks the room, back to work at the head.
func (o *Outbox) requeue(p *Post) error {
	switch {
	case p.State == Delivered:
		return ErrDelivered
	case p.State == Queued:
		return errSame
	case len(p.request) == 0:
		return ErrErased
	}
	if request, err := o.openRequest(p); err == nil { // it may now outlive the secret that sealed it
		p.request = o.store.SealRecord(request, requestBinding(p.ID))
	}
	o.policy(nil).again(p)
	p.inLine = true
	return nil
}
