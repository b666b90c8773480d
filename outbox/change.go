package outbox

import (
	"context"
	"slices"

	"github.com/postern/postern/config"
	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
)

// change is one write of a record: the keys and arguments that lua/post.lua and lua/change.lua take,
// and what is to follow once it is on disk.
type change struct {
	shard    store.Shard
	old, new *Post
	token    string
	request  []byte // sealed, to replace the stored one
	event    []byte
	watchers []string
	weight   int64
	remember string
	keep     bool   // the request, once the post has left the line
	key      string // the script's own, if it has one
}

// newChange works out what goes with a record's going from old to p. If p has just ended,
// that includes its sealed reply and its event. The request may be nil.
func (o *Outbox) newChange(old, p *Post, route *config.Route, request *backend.Message) *change {
	c := &change{
		shard: store.ShardOf(p.Room), old: old, new: p, watchers: p.Watchers,
		weight: weight(old.Size), remember: store.Ms(o.cfg.Load().Delivery.Remember.Duration),
	}
	// Nobody is charged for a post that has ended, so refused ones must not be able to fill Valkey. A repeat brings the request again.
	c.keep = p.keepsRequest() && (p.State != Failed || o.store.Health().Fullness() < 0.5)
	if p.Reply == nil && p.answer != nil {
		stored := p.answer.Clone()
		delete(stored.Header, "Date")
		p.Reply = o.store.SealRecord(stored, replyBinding(p.ID))
	}
	if c.ends() {
		c.event = o.eventOf(p, route, request)
		p.Watchers, p.Linger, p.NotBefore = nil, 0, 0
		if p.State == Delivered {
			p.Progress = Progress{}
		}
	}
	return c
}

// ends reports whether the change gives the post a new ending.
func (c *change) ends() bool { return c.new.State != c.old.State && c.new.State.Ended() }

// weight is what a post adds to its sender's load: one post, and its bytes.
func weight(size int) int64 { return int64(size)<<20 + 1 }

// call returns the keys and arguments of a script that uses lua/post.lua, ending with the script's own,
// and gives the new record its revision.
func (c *change) call(own ...string) (keys, args []string) {
	p := c.new
	score := func(old, now int64) string {
		if old == now {
			return ""
		}
		return store.Itoa(now)
	}
	alarm, trouble := score(int64(c.old.alarm()), int64(p.alarm())), score(c.old.trouble(), p.trouble())
	keys = postKeys(c.shard, p, alarm != "" || trouble != "" || c.event != nil || c.key != "" || c.old.State.Ended() || c.keep)
	if c.key != "" {
		keys = append(keys, c.shard.Key(c.key))
	}
	args = append(make([]string, 0, 16), p.ID, p.Room, p.Sender, c.old.revision, p.encode(), store.Arg(c.request), alarm, trouble, c.token, store.Itoa(c.weight))
	return keys, append(args, own...)
}

// callChange is call for a script that also uses lua/change.lua.
func (c *change) callChange(own ...string) (keys, args []string) {
	keys, args = c.call(store.Arg(c.event), c.remember, flag(c.keep))
	return keys, append(args, own...)
}

// keepsRequest reports whether a post that has left the line may yet be sent again, or looked for.
func (p *Post) keepsRequest() bool {
	return p.State == Unknown || p.State == Failed && !p.Dismissed && p.Reason != ReasonWithdrawn
}

// alarm returns when the sweep must look at the post, or zero.
func (p *Post) alarm() store.Millis {
	switch {
	case p.State == Unknown:
		return p.LookAt
	case p.State == Queued && p.endsAtLinger():
		return p.Linger
	}
	return 0
}

// eventOf returns the event that tells of a post's end, or nil if nobody is to be told.
func (o *Outbox) eventOf(p *Post, route *config.Route, request *backend.Message) []byte {
	cfg := o.cfg.Load()
	recipients := cfg.Recipients
	if !cfg.Identity.Named() || p.State == Delivered && recipients == nil {
		return nil
	}
	e := inbox.Event{ID: p.ID, Room: p.Room, Sender: p.Sender, Key: p.Key, EventID: p.EventID, Reason: string(p.Reason), At: p.Ended, Trace: p.Trace}
	switch {
	case p.State == Failed:
		e.Kind, e.To = inbox.Failed, []string{p.Sender}
	case p.State == Unknown:
		e.Kind, e.To = inbox.Unknown, []string{p.Sender}
	case !recipients.Request.IsZero() && request != nil:
		e.Caller = o.store.SealRecord(backend.Caller(request, cfg.Identity.Credentials), inbox.CallerBinding(p.ID))
	case recipients.Request.IsZero() && p.plain != nil:
		users, found := p.plain.List(recipients.Users)
		slices.Sort(users)
		if found && len(users) == 0 {
			return nil
		}
		e.To = slices.Compact(users)
	}
	if p.State == Delivered && p.plain != nil && route != nil {
		if room := p.plain.Get(route.ReplyRoom); room != "" {
			e.Room = room
		}
	}
	return store.Encode(e)
}

// changed does what follows a change that is on disk. The word is the first of the script's reply.
func (o *Outbox) changed(c *change, word string) {
	p := c.new
	if word == "aside" {
		o.t.SteppedAside.Inc()
		o.t.Log.Info("a sender's posts stepped aside", "room", p.Room, "sender", p.Sender)
	}
	if word == "due" || word == "aside" {
		o.posts.wake(c.shard)
	}
	if c.event != nil {
		o.events.wake(c.shard)
	}
	if !c.ends() {
		return
	}
	o.waiters.tell(p.ID, p)
	for _, replica := range c.watchers {
		if replica != o.store.Replica {
			_, _ = o.store.Send(o.life, replica, store.TopicEnded, []byte(p.ID)) // its callers also poll
		}
	}
	o.t.Ended.Inc(string(p.State))
	o.noteStreak(p)
	if p.State == Delivered {
		o.t.DeliveryLag.Since(p.Accepted.Time())
		o.regulars.SetIfAbsent(member{p.Room, p.Sender}, struct{}{})
		return
	}
	o.t.Log.Warn("a post ended badly", "id", p.ID, "room", p.Room, "sender", p.Sender, "state", p.State, "reason", p.Reason,
		"attempts", p.Attempts, "last_status", p.Last().Status, "blocks_room", p.inLine)
}

// blocks reports whether a post that has ended is to hold up its room. A stranger's never does.
func (o *Outbox) blocks(ctx context.Context, p *Post) bool {
	if !o.cfg.Load().Delivery.Blocks() || p.State == Delivered || p.Reason == ReasonExpired || p.Reason == ReasonWithdrawn {
		return false
	}
	roster, _ := o.inbox.Roster(ctx, p.Room)
	return len(roster) == 0 || o.belongs(member{p.Room, p.Sender}, roster)
}
