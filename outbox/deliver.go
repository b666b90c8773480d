package outbox

import (
	"context"
	"net/http"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
)

const (
	// quantum is how long a room keeps its turn while other rooms wait for one.
	quantum = 100 * time.Millisecond
	// windowWait is how long a marked post waits for a place in the window before it is unmarked.
	windowWait = time.Second
)

// turn is a marked post in this replica's hands, and what has been learnt about it since the claim.
type turn struct {
	*lease
	post    *Post // as stored
	request *backend.Message
	route   *config.Route

	orphaned   store.Millis // when a replica that then stopped had marked it
	unreadable bool
	attempt    *attempt
	search     *search
	after      *string // the room's last known event, if that was read

	notBefore store.Millis  // its sender's streak holds it back until then
	owed      time.Duration // what the attempt before that cost the room
}

// deliver works on a room that is due.
func (o *Outbox) deliver(room string, claimed func()) {
	t := o.claim(room, newToken())
	claimed()
	o.serve(t)
}

// serve takes a room's posts one after another, for as long as it is this room's turn.
func (o *Outbox) serve(t *turn) {
	for began := time.Now(); t != nil; {
		o.act(t)
		t = o.settle(t, !o.posts.turns.overfull() && (!o.posts.turns.contended() || time.Since(began) < quantum))
	}
}

// act says at most one thing to the backend, so that a lease never has to cover more.
func (o *Outbox) act(t *turn) {
	var err error
	if t.route, err = o.route(t.ctx, t.post.Route); err == nil && t.request == nil {
		t.request, err = o.openRequest(t.post)
	}
	if err != nil {
		o.complaints.Do(func() { o.t.Log.Error("a queued post cannot be read, and will wait", "id", t.post.ID, "error", err) })
		t.unreadable = true
		return
	}
	p := new(*t.post)
	next := o.decide(t, p)
	// An orphan's doubt goes on record before anything else is done: it is claimed even in a paused room.
	if t.orphaned != 0 || next == moveEnd || p.NotBefore > store.Now() || !o.enterWindow(t.ctx) {
		return
	}
	defer o.attempts.release() // not before the verdict on an outage, so that no other post is risked meanwhile
	if next == moveLookup {
		t.search = o.lookup(t.ctx, t.route, p, t.request, o.anchor(t, p))
	} else if !o.paced(t) {
		t.attempt = o.send(t, p)
	}
}

// decide applies all that the turn has learnt to p, a copy of the stored record, and returns its next move.
func (o *Outbox) decide(t *turn, p *Post) move {
	rules := o.policy(t.route)
	if t.orphaned != 0 {
		rules.orphaned(p, t.orphaned)
	}
	if t.after != nil && !p.Anchored {
		p.After, p.Anchored = *t.after, true
	}
	switch {
	case t.unreadable:
		p.record(Attempt{At: rules.now, Outcome: backend.NotTaken, Status: StatusUnreadable})
		rules.backOff(p, time.Time{}, false)
		if p.State.Ended() || rules.lapse(p) {
			return moveEnd
		}
		return moveSend
	case t.attempt != nil:
		rules.attempted(p, t.attempt)
	case t.search != nil:
		rules.searched(p, t.search)
	}
	p.NotBefore = max(p.NotBefore, t.notBefore)
	return rules.next(p)
}

func (o *Outbox) policy(route *config.Route) policy {
	if route == nil {
		route = &config.Route{}
	}
	return policy{&o.cfg.Load().Delivery, route, store.Now()}
}

func (o *Outbox) enterWindow(ctx context.Context) bool {
	if o.attempts.try() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, windowWait)
	defer cancel()
	return o.backend.Up() && o.attempts.acquire(ctx)
}

// send makes one attempt.
func (o *Outbox) send(t *turn, p *Post) *attempt {
	ctx, span := o.traceAttempt(t, p)
	began := time.Now()
	request, _ := backend.Prepare(t.route, t.request, p.ID)
	result := o.backend.Post(ctx, t.route, request, t.valid)
	a := &attempt{Result: result, began: store.At(began), took: time.Since(began), credentials: p.Credentials}

	unauthorized := a.Status() == http.StatusUnauthorized
	if unauthorized && a.Outcome == backend.Refused && o.backend.Ailing(t.ctx) {
		a.Outcome, a.outage, unauthorized = backend.NotTaken, true, false
	}
	o.t.Attempts.Inc(string(a.Outcome))
	o.endAttempt(span, t, p, a)

	switch {
	case a.outage:
	case !a.Sickly():
		o.backend.Succeeded(p.Sender)
	case !t.valid(): // the lease ran out, which says nothing of the backend or the post
		a.outage = true
	default:
		a.outage = o.backend.Failed(t.ctx, p.Sender)
	}
	if unauthorized {
		o.identity.Forget(t.ctx, t.request)
	}
	return a
}
