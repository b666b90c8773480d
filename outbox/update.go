package outbox

import (
	"bytes"
	"context"
	"errors"
	"strings"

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
	p.marked = strings.Contains(store.Strings(hold)[0], id)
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
		switch err := edit(p); {
		case errors.Is(err, errSame):
			return old, nil
		case err != nil:
			return old, err
		}
		switch err := o.write(ctx, old, p); {
		case err == nil:
			return p, nil
		case !errors.Is(err, errChanged):
			old.marked = errors.Is(err, ErrInFlight)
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
		script = removeScript
		if p.State != Failed {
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
