// Package identity tells who is calling. Only the backend's answer to the identity request makes an
// identity; answers are cached, in memory and in Valkey, under a keyed hash of all the credentials.
package identity

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/cache"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
)

// Identity is a caller.
type Identity struct {
	User, Device string
	// Stale means that the backend cannot be asked, and vouched for these credentials more than identity.ttl ago.
	Stale bool
}

// Rejected is the error for credentials that the backend does not accept.
type Rejected struct {
	Reply *backend.Message // the backend's own words, if Status is set
}

func (*Rejected) Error() string { return "the backend does not accept these credentials" }

// ErrUnavailable is the error for credentials that are not known and cannot be checked.
var ErrUnavailable = errors.New("the backend cannot be asked who is calling")

const (
	cacheBytes = 32 << 20
	// A rejection is believed for rejectFor, so that a client in a loop does not reach the backend each time.
	rejectFor = time.Second
	// warmAfter is how old a check must be for pass-through traffic to renew it.
	warmAfter = 10 * time.Minute
	// stalePatience is how long a caller who has an old check waits for a new one.
	stalePatience = 2 * time.Second
	// waitingPerCheck times limits.identity_checks is how many checks may wait their turn.
	waitingPerCheck = 64
)

// check is one answer from the backend.
type check struct {
	User   string       `cbor:"1,keyasint"`
	Device string       `cbor:"2,keyasint,omitempty"`
	At     store.Millis `cbor:"3,keyasint"`

	rejection *backend.Message
	stale     bool
}

func (c check) age() time.Duration { return store.Now().Sub(c.At) }

// Verifier identifies callers.
type Verifier struct {
	cfg     *config.Live
	store   *store.Store
	backend *backend.Backend
	t       *telemetry.Telemetry

	cache   *cache.Cache[string, check]
	flights singleflight.Group
	slots   *semaphore.Weighted
	limit   int64
	pending atomic.Int64
	forgets atomic.Int64 // counts calls of Forget, so that a check that overlaps one is not kept
	chores  chan func(context.Context)
}

// New returns a Verifier. Its limit on concurrent checks is fixed at start-up.
func New(cfg *config.Live, s *store.Store, b *backend.Backend, t *telemetry.Telemetry) *Verifier {
	limit := int64(cfg.Load().Limits.IdentityChecks)
	v := &Verifier{
		cfg: cfg, store: s, backend: b, t: t, slots: semaphore.NewWeighted(limit), limit: limit, chores: make(chan func(context.Context), 1024),
		cache: cache.New[string](cacheBytes, 0, func(c check) int {
			size := 200 + len(c.User) + len(c.Device)
			if c.rejection != nil {
				size += 500 + len(c.rejection.Body)
			}
			return size
		}),
	}
	s.Handle(store.TopicForget, func(hash []byte) { v.drop(string(hash)) })
	return v
}

// Run does the work that Warm leaves, until ctx ends.
func (v *Verifier) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case chore := <-v.chores:
					chore(ctx)
				}
			}
		})
	}
	wg.Wait()
}

// Identify returns who made a request. The error is *Rejected, ErrUnavailable, or one of Valkey's.
func (v *Verifier) Identify(ctx context.Context, request *backend.Message) (Identity, error) {
	cfg := &v.cfg.Load().Identity
	if cfg.Trusted {
		if user := request.Get(cfg.User); user != "" {
			return Identity{User: user, Device: request.Get(cfg.Device)}, nil
		}
		return Identity{}, &Rejected{&backend.Message{}}
	}
	hash, _, err := v.hash(request)
	if err != nil {
		return Identity{}, err
	}
	if !cfg.Named() {
		return Identity{User: base64.RawURLEncoding.EncodeToString([]byte(hash))}, nil
	}
	known, _ := v.cache.Get(hash)
	if !v.current(known) {
		if known, err = v.renew(ctx, hash, request, known); err != nil {
			return Identity{}, err
		}
	}
	if known.rejection != nil {
		return Identity{}, &Rejected{known.rejection}
	}
	return Identity{User: known.User, Device: known.Device, Stale: known.stale}, nil
}

func (v *Verifier) current(c check) bool {
	if c.rejection != nil {
		return c.age() < rejectFor
	}
	return c.User != "" && c.age() < v.cfg.Load().Identity.TTL.Duration
}

// renew returns a current check or, failing that, one that is old but may still be used.
func (v *Verifier) renew(ctx context.Context, hash string, request *backend.Message, old check) (check, error) {
	cfg := &v.cfg.Load().Identity
	if stored, err := v.load(ctx, hash); err == nil { // Valkey's word wins: another replica may have seen a logout
		old = stored
		if v.current(old) {
			v.cache.Set(hash, old)
			return old, nil
		}
	}
	usable := old.User != "" && old.age() < cfg.Stale.Duration
	old.stale = true
	var patience <-chan time.Time
	if usable {
		if v.backend.Unreachable() {
			return old, nil
		}
		patience = time.After(stalePatience)
	}
	caller := backend.Caller(request, cfg.Credentials)
	err := ErrUnavailable
	select {
	case flight := <-v.flights.DoChan(hash, func() (any, error) { return v.ask(context.WithoutCancel(ctx), hash, caller) }):
		if flight.Err == nil {
			return flight.Val.(check), nil
		}
		err = fmt.Errorf("%w: %w", ErrUnavailable, flight.Err)
	case <-patience:
	case <-ctx.Done():
	}
	if usable {
		return old, nil
	}
	return check{}, err
}

func (v *Verifier) ask(ctx context.Context, hash string, caller *backend.Message) (check, error) {
	if known, _ := v.cache.Get(hash); v.current(known) { // a flight has just ended
		return known, nil
	}
	defer v.pending.Add(-1)
	turn, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if v.pending.Add(1) > v.limit*waitingPerCheck || v.slots.Acquire(turn, 1) != nil {
		return check{}, errors.New("too many checks are waiting (see limits.identity_checks)")
	}
	forgets := v.forgets.Load()
	who, err := v.backend.Whoami(ctx, caller)
	v.slots.Release(1)
	if who.Rejection != nil && v.backend.Ailing(ctx) {
		err = errors.New("the backend rejects a caller, but fails its probe too")
	}
	if (err == nil) != v.backend.Up() {
		v.backend.Nudge()
	}
	if err != nil {
		v.t.IdentityChecks.Inc("unavailable")
		return check{}, err
	}
	answer := check{User: who.User, Device: who.Device, At: store.Now(), rejection: who.Rejection}
	if answer.rejection != nil {
		v.t.IdentityChecks.Inc("rejected")
		_, _ = v.store.Do(ctx, "DEL", key(hash))
		v.cache.Set(hash, answer)
		return answer, nil
	}
	v.t.IdentityChecks.Inc("verified")
	kept := answer
	if v.forgets.Load() != forgets {
		kept.At = kept.At.Add(-v.cfg.Load().Identity.TTL.Duration)
	}
	v.cache.Set(hash, kept)
	v.save(ctx, hash, kept)
	return answer, nil
}

// Warm notes that the backend accepted a request that passed through, and has its credentials checked
// in the background, so that someone who was only reading can post in an outage.
func (v *Verifier) Warm(request *backend.Message) {
	cfg := &v.cfg.Load().Identity
	if cfg.Request.IsZero() {
		return
	}
	hash, given, err := v.hash(request)
	if !given || err != nil {
		return
	}
	known, ok := v.cache.Get(hash)
	if ok && (known.age() < min(warmAfter, cfg.Stale.Duration/2) && known.User != "" || known.age() < cfg.TTL.Duration) {
		return
	}
	if !ok { // an empty check, which identifies nobody, keeps this caller's next requests from asking too
		v.cache.SetIfAbsent(hash, check{At: store.Now()})
	}
	caller := backend.Caller(request, cfg.Credentials)
	select {
	case v.chores <- func(ctx context.Context) { _, _ = v.Identify(ctx, caller) }:
	default:
	}
}

// Forget makes every replica check a request's credentials again, after a logout or a 401.
func (v *Verifier) Forget(ctx context.Context, request *backend.Message) {
	hash, given, err := v.hash(request)
	if !given || err != nil || v.cfg.Load().Identity.Request.IsZero() {
		return
	}
	v.drop(hash)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if removed, _ := v.store.Do(ctx, "DEL", key(hash)); store.Int(removed) > 0 {
		v.drop(hash) // it may have been loaded again meanwhile
		_, _ = v.store.Send(ctx, store.Everyone, store.TopicForget, []byte(hash))
	}
}

func (v *Verifier) drop(hash string) {
	v.forgets.Add(1)
	v.cache.Delete(hash)
}

// hash also reports whether the request has any credentials.
func (v *Verifier) hash(request *backend.Message) (hash string, given bool, err error) {
	cfg := &v.cfg.Load().Identity
	parts := make([]string, 0, 8)
	for _, f := range cfg.Credentials {
		if values := request.Values(f); len(values) > 0 {
			parts = append(parts, string(f.Source), f.Name, strings.Join(values, "\n"))
		}
	}
	hash, err = v.store.Hash(parts...)
	return hash, len(parts) > 0, err
}
