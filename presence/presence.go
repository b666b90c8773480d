// Package presence knows which replicas have a session open for a user, and sends them hints.
//
// It decides only who is hinted. A lease that is stale, or a hint that vanishes, costs a user
// at most one heartbeat of delay, so nothing here waits for Valkey's replicas.
package presence

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
)

// The errors of Join.
var (
	ErrReplicaFull = errors.New("this replica has all the sessions that limits.sessions allows")
	ErrUserFull    = errors.New("this user has all the sessions that limits.user_sessions allows")
)

//go:embed lease.lua
var leaseLua string

var leaseScript = store.NewScript(leaseLua)

// Presence holds this replica's sessions.
type Presence struct {
	cfg   *config.Live
	store *store.Store
	t     *telemetry.Telemetry

	mu       sync.RWMutex
	sessions map[string][]*Session // by user
	open     int
	serial   int64
}

// Session is one socket or long poll.
type Session struct {
	presence *Presence
	user, id string
	notify   func(cursor string)
}

// New returns a Presence that receives hints once the Store runs.
func New(cfg *config.Live, s *store.Store, t *telemetry.Telemetry) *Presence {
	p := &Presence{cfg: cfg, store: s, t: t, sessions: map[string][]*Session{}}
	s.Handle(store.TopicHint, p.receive)
	t.Gauge("presence.leases", "", "Sessions that hold a lease through this replica.", func() (float64, bool) {
		return float64(p.Sessions()), true
	})
	return p
}

// Sessions returns how many are open on this replica.
func (p *Presence) Sessions() int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.open
}

// Heartbeat returns the pause between a session's renewals.
func (p *Presence) Heartbeat() time.Duration { return p.cfg.Load().Presence.Lease.Duration / 3 }

// Join opens a session. From its return until Leave, notify gets the user's hints; it must not block.
func (p *Presence) Join(ctx context.Context, user string, notify func(cursor string)) (*Session, error) {
	s := &Session{presence: p, user: user, notify: notify}
	if err := p.add(s); err != nil {
		return nil, err
	}
	if _, err := s.lease(ctx, p.cfg.Load().Presence.Lease.Duration); err != nil {
		p.remove(s)
		return nil, err
	}
	return s, nil
}

// Renew extends the lease. Call it only when the client has shown that it is there.
func (s *Session) Renew(ctx context.Context) error {
	held, err := s.lease(ctx, s.presence.cfg.Load().Presence.Lease.Duration)
	if err == nil && !held {
		s.presence.t.FalseOffline.Inc()
	}
	return err
}

// Leave ends the session. If Valkey does not hear of it, the lease runs out.
func (s *Session) Leave(ctx context.Context) {
	_, _ = s.lease(context.WithoutCancel(ctx), 0)
	s.presence.remove(s)
}

func (s *Session) lease(ctx context.Context, length time.Duration) (held bool, err error) {
	shard := store.ShardOf(s.user)
	reply, err := s.presence.store.Eval(ctx, leaseScript, []string{onlineKey(shard), shard.Key("online:until")}, s.user, s.id, store.Ms(length))
	return store.Int(reply) == 1, err
}

func onlineKey(shard store.Shard) string { return shard.Key("online") }

func (p *Presence) add(s *Session) error {
	limits := &p.cfg.Load().Limits
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open >= limits.Sessions {
		return ErrReplicaFull
	}
	if len(p.sessions[s.user]) >= limits.UserSessions {
		return ErrUserFull
	}
	p.open++
	p.serial++
	s.id = p.store.Replica + "/" + strconv.FormatInt(p.serial, 36)
	p.sessions[s.user] = append(p.sessions[s.user], s)
	return nil
}

func (p *Presence) remove(s *Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open--
	p.sessions[s.user] = slices.DeleteFunc(p.sessions[s.user], func(other *Session) bool { return other == s })
	if len(p.sessions[s.user]) == 0 {
		delete(p.sessions, s.user)
	}
}
