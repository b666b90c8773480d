package outbox

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
)

var (
	loadScript   = store.LoadScript(lua, "load")
	amendScript  = store.LoadScript(lua, "amend", "post", "change")
	removeScript = store.LoadScript(lua, "remove", "post", "change")
)

// Why a post could not be read or changed.
var (
	ErrNotFound  = errors.New("there is no such post, or it has been forgotten")
	ErrInFlight  = errors.New("the post is being sent")
	ErrUnsure    = errors.New("the backend may have stored the post")
	ErrDelivered = errors.New("the post has been delivered")
	ErrErased    = errors.New("the post's request is no longer kept: its sender must post it again")

	errChanged = errors.New("the post has changed meanwhile")
	// errSame is how an edit says that there is nothing to write.
	errSame = errors.New("no change")
)

// Get returns a post's record.
func (o *Outbox) Get(ctx context.Context, id string) (*Post, error) {
	p, err := o.load(ctx, id, false)
	if err != nil || !p.inLine {
		return p, err
	}
	hold, err := o.store.Do(ctx, "HGET", store.ShardOf(p.Room).Key(keyState), "#"+p.Room)
	p.marked = bytes.Contains([]byte(store.Strings(hold)[0]), []byte(id))
	return p, err
}

func (o *Outbox) load(ctx context.Context, id string, withRequest bool) (*Post, error) {
	shard, ok := shardOfID(id)
	if !ok {
		return nil, ErrNotFound
	}
	answer, err := o.store.Eval(ctx, loadScript, []string{shard.Key(keyState), shard.Key(prefixEnded + id), shard.Key(prefixRequest + id)}, id, flag(withRequest))
	if err != nil {
		return nil, err
	}
	reply := store.Strings(answer)
	p, err := decodePost(id, reply[0])
	if err != nil {
		return nil, err
	}
	p.inLine, p.request = reply[1] == "1", []byte(reply[2])
	return p, nil
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return ""
}

// update changes a post for someone who does not hold its room. It calls edit with a copy of the record, again
// if that changes meanwhile. By setting inLine, edit moves the post out of its line or to the tail of it.
// With an error from edit, or ErrInFlight, update returns the record as it is.
func (o *Outbox) update(ctx context.Context, id string, withRequest bool, edit func(*Post) error) (*Post, error) {
	for {
		old, err := o.load(ctx, id, withRequest)
		if err != nil {
			return nil, err
		}
		p := new(*old)
		if err = edit(p); err == nil {
			err = o.write(ctx, old, p)
		} else if errors.Is(err, errSame) {
			return old, nil
		} else {
			return old, err
		}
		if old.marked = errors.Is(err, ErrInFlight); err == nil {
			return p, nil
		} else if !errors.Is(err, errChanged) {
			return old, err
		}
	}
}

func (o *Outbox) write(ctx context.Context, old, p *Post) error {
	if p.inLine && !old.inLine {
		known, err := o.enqueue(ctx, old, p, nil, !p.privileged)
		if known != nil {
			return errChanged
		}
		return err
	}
	var request *backend.Message
	if p.State == Delivered && len(p.request) > 0 {
		if opened, err := o.openRequest(p); err == nil {
			request = opened
		}
	}
	c, script := o.newChange(old, p, nil, request), amendScript
	if p.relist {
		c.event = old.Unlisted
	} else if p.erased {
		c.event = nil
	}
	if !bytes.Equal(old.request, p.request) {
		c.request = p.request
	}
	if old.inLine && !p.inLine {
		if script = removeScript; p.State != Failed {
			c.key = o.lastKey(p.Room)
		}
	}
	keys, args := c.callChange(flag(p.State != old.State || p.NotBefore < old.NotBefore))
	answer, err := o.store.Commit(c.shard, script, keys, args...)
	if err != nil {
		return err
	}
	switch word := store.Strings(answer)[0]; word {
	case "changed":
		return errChanged
	case "marked":
		return ErrInFlight
	default:
		o.changed(c, word)
		return nil
	}
}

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
