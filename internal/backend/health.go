package backend

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
)

const (
	// crowd is how many senders must start to fail together for that to be an outage.
	crowd = 5
	// A sender's failures are forgotten after failingFor.
	failingFor = 5 * time.Minute

	probeWhenUp   = 2 * time.Second // unless a post has just been taken
	probeWhenDown = 500 * time.Millisecond
	probeAtMost   = 50 * time.Millisecond
	probeTimeout  = 5 * time.Second
)

var errCrowd = errors.New("posts from many senders fail together")

// Health decides whether the backend is up, and how many attempts it may be given at once.
//
// An outage begins with a failed probe, or when a crowd of senders start to fail with no success between
// them. It ends with a probe that passes. Attempts then ramp up from one: one more for every second
// success, and for every half second, so that a single slow post cannot hold up the rest. Until the
// first success, time alone widens the window only to a crowd: a backend that hangs must not get ever more.
type Health struct {
	// Changed is called when Window may have grown other than through Succeeded. Set it before Run.
	Changed func()

	cfg   *config.Live
	log   *slog.Logger
	probe func(context.Context) error
	nudge chan struct{}

	mu        sync.Mutex
	status    Status
	ramp      int                  // the window, in halves
	unproven  bool                 // nothing has succeeded since the ramp began
	taken     bool                 // a post was taken since the last probe
	failing   map[string]time.Time // senders whose last attempt failed
	newcomers int                  // those who have joined them since the last success
	relapses  int                  // outages of the crowd's making since the last success
	notBefore time.Time            // such an outage outlasts the probe until then
	probed    chan struct{}        // closed when the next probe to start has ended
}

// Status is the backend's state, as this replica sees it.
type Status struct {
	Down  error // why; nil if it is up
	Since time.Time
}

var errNotProbed = errors.New("not probed yet")

const noRamp = 1 << 30

func newHealth(cfg *config.Live, log *slog.Logger, probe func(context.Context) error) *Health {
	return &Health{
		Changed: func() {}, cfg: cfg, log: log, probe: probe, nudge: make(chan struct{}, 1),
		status: Status{errNotProbed, time.Now()}, ramp: noRamp, failing: map[string]time.Time{}, probed: make(chan struct{}),
	}
}

// Status returns the present state.
func (h *Health) Status() Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.status
}

// Up reports whether there is no outage.
func (h *Health) Up() bool { return h.Status().Down == nil }

// Unreachable reports whether the last probe failed. In an outage of posts alone, other requests may still work.
func (h *Health) Unreachable() bool {
	down := h.Status().Down
	return down != nil && !errors.Is(down, errCrowd) && !errors.Is(down, errNotProbed)
}

// Window returns how many attempts may be in flight: none in an outage.
func (h *Health) Window() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.status.Down != nil {
		return 0
	}
	return min(h.ramp/2, h.cfg.Load().Delivery.Concurrency)
}

// Ramp narrows the window to one, as the end of an outage does.
func (h *Health) Ramp() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ramp, h.unproven = 2, true
}

// Nudge asks for a probe now, because something suggests that the state has changed.
func (h *Health) Nudge() {
	select {
	case h.nudge <- struct{}{}:
	default:
	}
}

// Succeeded records that the backend gave a sender's post a considered answer.
func (h *Health) Succeeded(sender string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.failing, sender)
	h.newcomers, h.relapses, h.taken, h.unproven = 0, 0, true, false
	h.ramp = min(h.ramp+1, noRamp)
}

// Failed records a sickly attempt, and reports whether an outage explains it. It may wait for a probe.
func (h *Health) Failed(ctx context.Context, sender string) (outage bool) {
	h.mu.Lock()
	// A sender who went on failing while others succeeded has troubles of their own, and is no witness.
	if _, known := h.failing[sender]; !known {
		h.newcomers++
	}
	h.failing[sender] = time.Now()
	if h.newcomers >= crowd && h.status.Down == nil {
		h.relapses++
		h.notBefore = time.Now().Add(h.cfg.Load().Delivery.Backoff.After(h.relapses))
		h.set(errCrowd)
	}
	h.mu.Unlock()
	return h.Down(ctx)
}

// Down reports whether there is an outage. Before it says no, it waits for a new probe.
func (h *Health) Down(ctx context.Context) bool {
	if h.Up() {
		h.awaitProbe(ctx)
	}
	return !h.Up()
}

// Ailing reports whether a refusal is to be doubted: some backends refuse every session while their
// database is away. Only a new probe that passes removes the doubt.
func (h *Health) Ailing(ctx context.Context) bool {
	return h.Unreachable() || !h.awaitProbe(ctx) || h.Unreachable()
}

// Refuses reports whether an error is ErrRefused from a backend that is not Ailing, so that asking again is no use.
func (h *Health) Refuses(ctx context.Context, err error) bool {
	return errors.Is(err, ErrRefused) && !h.Ailing(ctx)
}

// awaitProbe reports whether a probe began and ended before ctx did.
func (h *Health) awaitProbe(ctx context.Context) bool {
	h.mu.Lock()
	probed := h.probed
	h.mu.Unlock()
	h.Nudge()
	select {
	case <-probed:
		return true
	case <-ctx.Done():
	case <-time.After(3 * probeTimeout): // Run has ended
	}
	return false
}

// Run probes until ctx ends.
func (h *Health) Run(ctx context.Context) {
	tick := time.NewTicker(probeWhenDown)
	defer tick.Stop()
	for due, last := true, time.Now(); ctx.Err() == nil; {
		if due {
			last = time.Now()
			h.check(ctx)
			store.Sleep(ctx, probeAtMost)
		}
		select {
		case <-ctx.Done():
		case <-h.nudge:
			due = true
		case <-tick.C:
			due = h.tick(time.Since(last))
		}
		h.Changed()
	}
}

// tick advances the ramp, and reports whether a probe is due.
func (h *Health) tick(sinceProbe time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.status.Down == nil && (!h.unproven || h.ramp < 2*crowd) {
		h.ramp = min(h.ramp+2, noRamp)
	}
	for sender, at := range h.failing {
		if time.Since(at) > failingFor {
			delete(h.failing, sender)
		}
	}
	taken := h.taken
	h.taken = false
	return h.status.Down != nil || !taken && sinceProbe >= probeWhenUp
}

func (h *Health) check(ctx context.Context) {
	h.mu.Lock()
	probed := h.probed
	h.probed = make(chan struct{})
	h.mu.Unlock()
	defer close(probed)
	err := h.probe(ctx)
	if ctx.Err() != nil {
		return
	}
	h.mu.Lock()
	if down := h.status.Down; down != nil && !errors.Is(down, errCrowd) {
		// The probe accounts for these failures. If the same senders fail once it passes, they are witnesses again.
		h.newcomers = 0
		clear(h.failing)
	}
	if err != nil || time.Now().After(h.notBefore) {
		h.set(err)
	}
	h.mu.Unlock()
	h.Changed()
}

func (h *Health) set(down error) {
	was := h.status.Down
	first := errors.Is(was, errNotProbed)
	h.status.Down = down
	if !first && (was == nil) == (down == nil) {
		return
	}
	h.status.Since = time.Now()
	if down != nil {
		h.log.Warn("the backend is down: posts wait in their queues", "error", down)
		return
	}
	if !first {
		h.ramp, h.unproven = 2, true
		h.log.Info("the backend is up")
	}
}
