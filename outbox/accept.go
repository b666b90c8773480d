package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/identity"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
)

var acceptScript = store.LoadScript(lua, "accept", "post")

// The errors of Accept, besides Valkey's. After these, nothing was stored.
var (
	ErrKeyReused  = errors.New("this key was used for a post with other content")
	ErrSenderFull = errors.New("this sender has as much queued as limits.sender_queue and limits.sender_bytes allow")
	ErrRoomFull   = errors.New("this room has as many posts queued as limits.room_queue allows")
)

const (
	// maxWatchers bounds the replicas that are told of a post's end. Callers on any others poll.
	maxWatchers = 4
	// minLinger gives a keyless post time for a first attempt, however short the wait.
	minLinger = 200 * time.Millisecond
)

// noPost is what a new key has for its old record. Do not change it.
var noPost = new(Post)

// Submission is a post as a client made it.
type Submission struct {
	ID        string // see the function ID
	Route     *config.Route
	Caller    identity.Identity
	Room, Key string
	Request   *backend.Message
	// Wait is how long the caller will wait for the post's end.
	Wait time.Duration
	// Lingers means that a caller whose post is still queued after that will be shown an error.
	Lingers bool
}

// Acceptance is what became of a Submission.
type Acceptance struct {
	Post *Post
	// Repeat means that the key had a post already, which this one has joined or which has ended.
	Repeat bool

	credentials []byte
}

// SentAs reports whether p went to the backend under this caller's very credentials.
func (a Acceptance) SentAs(p *Post) bool { return string(a.credentials) == string(p.Credentials) }

// Accept stores a post, or finds the one that its key has. It returns once that is on disk.
func (o *Outbox) Accept(ctx context.Context, s *Submission) (Acceptance, error) {
	p, err := o.newPost(ctx, s)
	if err != nil {
		return Acceptance{}, err
	}
	a := Acceptance{Post: p, credentials: p.Credentials}
	for old := noPost; ; {
		known, err := o.enqueue(ctx, old, p, s.Request, true)
		if errors.Is(err, store.ErrFull) { // a repeat takes no room
			known, _ = o.load(ctx, p.ID, false)
			if known != nil && known.State != Failed {
				err = nil
			}
		}
		switch {
		case err != nil || known == nil:
			return a, err
		case string(known.Fingerprint) != string(p.Fingerprint) && !s.Route.Replays():
			return a, ErrKeyReused
		case !known.inLine && (known.State == Failed || o.policy(s.Route).rescues(known, p)):
			old, p.Attempts, p.History, p.Unsure, p.Doubt = known, known.Attempts, known.History, known.Unsure, known.Doubt
			continue
		}
		if a.Post, err = o.join(ctx, known, p, s); !errors.Is(err, errChanged) {
			a.Repeat = known.State != Failed
			return a, err
		}
		a.Post = p
	}
}

func (o *Outbox) newPost(ctx context.Context, s *Submission) (*Post, error) {
	cfg, now := o.cfg.Load(), store.Now()
	fingerprint, err := o.store.Hash(s.Request.Digest(cfg.Identity.Credentials, s.Route.CSRF, s.Route.Strip, s.Route.Key))
	if err != nil {
		return nil, err
	}
	p := &Post{
		ID: s.ID, Room: s.Room, Sender: s.Caller.User, Route: s.Route.Name, Key: s.Key, State: Queued, Accepted: now,
		Trace: telemetry.ParentOf(ctx), Fingerprint: []byte(fingerprint[:12]), Credentials: o.hashCredentials(s.Request, s.Route),
		Progress: Progress{Queued: now, Unverified: s.Caller.Stale, Dedupes: backend.Dedupes(s.Route, s.Request, s.Caller.Device)},
		request:  o.store.SealRecord(s.Request, requestBinding(s.ID)),
	}
	p.Size = len(s.Request.Body) + len(s.Request.Target)
	if s.Wait > 0 {
		p.Watchers = []string{o.store.Replica}
	}
	if s.Lingers {
		p.Linger = now.Add(max(s.Wait, minLinger))
		if s.Key != "" {
			p.Linger = now.Add(max(s.Wait, cfg.Delivery.Linger.Duration))
		}
	}
	return p, nil
}

// enqueue puts p at the tail of its room, in place of old, and starts on it at once if it can.
// If the key has another record than old, it stores nothing and returns that.
func (o *Outbox) enqueue(ctx context.Context, old, p *Post, request *backend.Message, limited bool) (known *Post, err error) {
	c := joining(old, p)
	var load *senderLoad
	if limited {
		load = o.senderLoad(ctx, p.Sender)
	}
	if o.posts.turns.try() {
		c.token = newToken()
	}
	t, known, err := o.offer(ctx, c, load)
	if t != nil {
		t.request = request
	}
	if c.token != "" {
		o.proceed(t, p.Room, c.token, err)
	}
	return known, err
}

// joining returns the change by which p joins its room's line.
func joining(old, p *Post) *change {
	p.inLine = true
	return &change{shard: store.ShardOf(p.Room), old: old, new: p, request: p.request, weight: weight(p.Size)}
}

// offer is the write of enqueue. It returns a turn if it claimed the room. With a nil load, no limit applies.
func (o *Outbox) offer(ctx context.Context, c *change, load *senderLoad) (t *turn, known *Post, err error) {
	p, cfg := c.new, o.cfg.Load()
	limits, length := load.allowance(c.shard, &cfg.Limits), leaseLength
	if !p.Dedupes {
		length += cfg.Delivery.Timeout.Duration
	}
	for widened := false; ; widened = true {
		keys, args := c.call(store.Ms(length), store.Itoa(p.Queued), store.Itoa(limits.posts), store.Itoa(limits.bytes), store.Itoa(limits.room))
		asked := time.Now()
		answer, err := o.store.Commit(c.shard, acceptScript, keys, args...)
		if err != nil {
			return nil, nil, err
		}
		switch reply := store.Strings(answer); reply[0] {
		case "known":
			if known, err = decodePost(p.ID, reply[1]); err == nil {
				known.inLine, known.marked = reply[2] == "1", reply[3] == "1"
			}
			return nil, known, err
		case "sender_full":
			return nil, nil, ErrSenderFull
		case "room_full":
			extra := o.headroom(ctx, p)
			limits.room += int64(extra)
			if widened || extra == 0 {
				return nil, nil, ErrRoomFull
			}
		default:
			load.note(c.shard, store.Atoi(reply[1]))
			if reply[0] == "claimed" {
				t = &turn{lease: o.posts.hold(p.Room, c.token, asked, length), post: p}
			}
			o.changed(c, reply[0])
			return t, nil, nil
		}
	}
}

// proceed uses, or gives back, the turn that enqueue took in the hope of an idle room.
func (o *Outbox) proceed(t *turn, room, token string, err error) {
	// If Valkey's answer was lost, the post may be marked under this token, and only this replica knows that it was not sent.
	doubtful := err != nil && !errors.Is(err, ErrSenderFull) && !errors.Is(err, ErrRoomFull) && !errors.Is(err, store.ErrFull)
	if t == nil && !doubtful {
		o.posts.turns.release()
		return
	}
	o.posts.spend(func() {
		if t == nil {
			t = o.claim(room, token)
		}
		o.serve(t)
	})
}
