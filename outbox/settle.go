package outbox

import (
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
)

var (
	claimScript    = store.LoadScript(lua, "claim", "post", "hold")
	finishScript   = store.LoadScript(lua, "finish", "post", "hold", "change")
	postponeScript = store.LoadScript(lua, "postpone", "post", "hold", "change")

	leaseMs = store.Ms(leaseLength)
)

// claim takes a room that is due, or one that token has been given already. It returns nil if it is neither.
func (o *Outbox) claim(room, token string) *turn {
	shard := store.ShardOf(room)
	reply, asked, ok := o.insist(o.spare, shard, claimScript, roomKeys(shard, room), func() []string {
		// Leases run out while Valkey is away. Their holders know how their attempts ended, and get a moment to say so.
		grace := 2*poll - store.Now().Sub(store.Millis(o.failed[shard].Load()))
		return []string{room, token, store.Ms(grace)}
	})
	if !ok {
		return nil
	}
	return o.turnOf(reply, room, token, asked)
}

// turnOf reads a script's reply, which may be a claim.
func (o *Outbox) turnOf(reply []string, room, token string, asked time.Time) *turn {
	if reply[0] != "claimed" {
		return nil
	}
	p, err := decodeInLine(reply[3], reply[4], reply[5])
	if err != nil {
		o.t.Log.Error("a queued post's record is damaged, and holds up its room", "id", reply[3], "room", room, "error", err)
		return nil
	}
	t := &turn{lease: o.posts.hold(room, token, asked, time.Duration(store.Atoi(reply[1]))*time.Millisecond), post: p}
	if age := store.Atoi(reply[2]); age >= 0 {
		t.orphaned = store.At(asked) - store.Millis(age)
		o.t.Takeovers.Inc()
	}
	return t
}

func decodeInLine(id, record, request string) (*Post, error) {
	p, err := decodePost(id, record)
	if err == nil {
		p.inLine, p.request = true, []byte(request)
	}
	return p, err
}

// settle records what a turn came to. If the post has ended and more is true, it returns the next one's turn.
func (o *Outbox) settle(t *turn, more bool) *turn {
	defer t.drop()
	for {
		p := new(*t.post)
		next := o.decide(t, p)
		if p.Unsure != 0 && !p.Anchored && t.route != nil && t.route.Lookup != nil {
			p.After, p.Anchored = o.anchor(t, p), true
		}
		p.inLine = next != moveEnd || o.blocks(t.ctx, p)
		c := o.newChange(t.post, p, t.route, t.request)
		c.token = t.token

		script, nextToken := postponeScript, ""
		var keys, args []string
		if p.inLine {
			c.key = prefixStall + string(store.Join(p.Room, p.Sender))
			keys, args = c.callChange(o.pause(t, p)...)
		} else {
			script = finishScript
			if more {
				nextToken = newToken()
			}
			var eventID string
			c.key, eventID = o.landmark(t, p)
			keys, args = c.callChange(nextToken, eventID, leaseMs)
		}
		reply, asked, ok := o.insist(o.life, c.shard, script, keys, fixed(args...))
		switch {
		case !ok:
			return nil
		case reply[0] == "changed":
			fresh, err := decodeInLine(p.ID, reply[1], reply[2])
			if err != nil {
				return nil
			}
			t.post = fresh
			continue
		case reply[0] == "lost":
			// Either another replica has the room, or an earlier try went through and only its answer was lost.
			if stored, err := o.load(o.life, p.ID, false); err == nil && stored.revision == p.revision {
				o.changed(c, "due")
			}
			if nextToken == "" {
				return nil
			}
			return o.claim(t.room, nextToken)
		}
		o.changed(c, reply[0])
		return o.turnOf(reply, t.room, nextToken, asked)
	}
}

// pause returns postpone.lua's last arguments: the wait, the sender's allowance if the wait is their doing,
// and how long the attempt took.
func (o *Outbox) pause(t *turn, p *Post) []string {
	if p.Blocks() {
		return []string{"inf", "", ""}
	}
	wait, took, allowance := p.NotBefore.Sub(store.Now()), t.owed, ""
	if t.attempt != nil {
		took = t.attempt.took
	}
	if stall := o.cfg.Load().Delivery.MaxStall.Duration; p.NotBefore != 0 && wait > 0 && stall != config.Never && !t.unreadable && o.backend.Up() {
		allowance = store.Ms(stall)
	}
	return []string{store.Ms(wait), allowance, store.Ms(took)}
}
