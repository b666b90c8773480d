package outbox

import (
	"context"
	"embed"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern/postern/config"
	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/cache"
	"github.com/postern/postern/internal/identity"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
)

//go:embed lua
var lua embed.FS

const (
	// overbooking times the window is how many rooms a replica may hold. Most of a short attempt's
	// turn is spent waiting for the disk, when it needs no place in the window.
	overbooking = 3
	// fanouts is how many rooms' fan-outs one replica works on at once.
	fanouts = 128
)

// Outbox is one replica's share of the work on all rooms.
type Outbox struct {
	cfg      *config.Live
	store    *store.Store
	backend  *backend.Backend
	identity *identity.Verifier
	inbox    *inbox.Inbox
	t        *telemetry.Telemetry

	posts, events *line
	attempts      *gate // requests in flight to the backend
	waiters       waiters
	loads         *cache.Cache[string, *senderLoad]
	regulars      *cache.Cache[member, struct{}] // who has lately had a post delivered where
	headrooms     *cache.Cache[string, int]
	streaks       *cache.Cache[member, streak]
	streaking     sync.Mutex // held while a streak is read and then written

	failed     [store.Shards]atomic.Int64 // when a call to each shard last did, as store.Millis
	complaints rate.Sometimes

	// life ends when shutdown stops waiting for the work in hand.
	life   context.Context
	giveUp context.CancelFunc
	// spare ends sooner. It covers the work that holds no attempt's result, so that a stop does not wait for that.
	spare       context.Context
	giveUpSpare context.CancelFunc
}

// New returns an Outbox. It can accept posts at once, but they move only while Run does.
func New(cfg *config.Live, s *store.Store, b *backend.Backend, v *identity.Verifier, in *inbox.Inbox, t *telemetry.Telemetry) *Outbox {
	o := &Outbox{cfg: cfg, store: s, backend: b, identity: v, inbox: in, t: t, complaints: rate.Sometimes{Interval: 10 * time.Second}}
	o.life, o.giveUp = context.WithCancel(context.Background())
	o.spare, o.giveUpSpare = context.WithCancel(o.life) //nolint:gosec // Run calls it
	o.attempts = &gate{limit: b.Window}
	o.posts = newLine(o, postLine, o.deliver, func() int {
		if o.attempts.full.Load() { // a post that is marked only to wait would be unsure after a crash
			return b.Window()
		}
		return overbooking * b.Window()
	})
	o.events = newLine(o, eventLine, o.fanout, func() int { return fanouts })
	o.loads = cache.New[string, *senderLoad](20_000, 0, nil)
	o.regulars = cache.New[member, struct{}](50_000, 0, nil)
	o.headrooms = cache.New[string, int](1000, time.Second, nil)
	o.streaks = cache.New[member, streak](10_000, 5*time.Minute, nil)
	b.Changed = func() { o.attempts.admit(); o.posts.turns.admit() }
	s.Handle(store.TopicEnded, func(id []byte) { o.waiters.tell(string(id), nil) })
	o.observe()
	return o
}

// Run delivers posts and fans them out until ctx ends. It then claims no more, and returns when the attempts
// in flight have ended and been recorded, so that a restart leaves nothing unsure.
func (o *Outbox) Run(ctx context.Context) {
	defer o.giveUp()
	if s, err := o.Stats(ctx); err != nil || s.Posts > 0 { // the backlog may come of an outage that is not over
		o.backend.Ramp()
	}
	var wg sync.WaitGroup
	for shard := range store.Shard(store.Shards) {
		wg.Go(func() { o.posts.dispatch(ctx, shard) })
		wg.Go(func() { o.events.dispatch(ctx, shard) })
		wg.Go(func() { o.sweep(ctx, shard) })
	}
	wg.Go(func() { o.archiveRoutes(ctx) })
	<-ctx.Done()

	defer time.AfterFunc(2*poll, o.giveUpSpare).Stop()
	defer time.AfterFunc(o.cfg.Load().Delivery.Timeout.Duration+leaseLength, o.giveUp).Stop()
	wg.Go(o.posts.close)
	wg.Go(o.events.close)
	wg.Wait()
}
