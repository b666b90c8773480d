package outbox

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// gate is a first-come, first-served semaphore whose size can change.
type gate struct {
	limit func() int

	mu      sync.Mutex
	held    int
	queue   []chan struct{}
	waiting atomic.Bool   // len(queue) > 0, for readers that may hold another gate's lock
	full    atomic.Bool   // likewise, that no place is free
	drained chan struct{} // not nil once it is closed
}

// try takes a place if one is free and nobody is waiting.
func (g *gate) try() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.queue) > 0 || !g.room() {
		return false
	}
	g.held++
	g.full.Store(!g.room())
	return true
}

// acquire waits for a place, and reports false if ctx ended first.
func (g *gate) acquire(ctx context.Context) bool {
	admitted := make(chan struct{})
	g.change(func() { g.queue = append(g.queue, admitted) })
	select {
	case <-admitted:
		return true
	case <-ctx.Done():
	}
	g.change(func() {
		if i := slices.Index(g.queue, admitted); i >= 0 {
			g.queue = slices.Delete(g.queue, i, i+1)
		} else {
			g.held--
		}
	})
	return false
}

func (g *gate) release() { g.change(func() { g.held-- }) }

// admit lets waiters in after the limit has grown.
func (g *gate) admit() { g.change(func() {}) }

func (g *gate) contended() bool { return g.waiting.Load() }

// overfull reports whether holders should give their places up.
func (g *gate) overfull() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.drained != nil || g.held > g.limit()
}

// close admits nobody more, and waits for the holders to leave.
func (g *gate) close() {
	drained := make(chan struct{}, 1)
	g.change(func() { g.drained = drained })
	<-drained
}

func (g *gate) room() bool { return g.drained == nil && g.held < g.limit() }

func (g *gate) change(edit func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	edit()
	for len(g.queue) > 0 && g.room() {
		g.held++
		close(g.queue[0])
		g.queue = g.queue[1:]
	}
	g.waiting.Store(len(g.queue) > 0)
	g.full.Store(!g.room())
	if g.drained != nil && g.held == 0 && len(g.drained) == 0 {
		g.drained <- struct{}{}
	}
}
