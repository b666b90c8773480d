package outbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// spareWatches is how many callers one sender may have waiting beyond limits.sender_queue. Repeats queue nothing,
// so without a bound one sender could take every place.
const spareWatches = 500

// ErrCrowded is an error of Watch.
var ErrCrowded = errors.New("as many callers are waiting as limits.waiting allows")

// Watch is one caller's wait for a post to end.
type Watch struct {
	o          *Outbox
	id, sender string
	news       chan *Post // nil if another replica ended it
}

type waiters struct {
	mu       sync.Mutex
	byID     map[string][]*Watch
	bySender map[string]int
	count    int
}

// Watch starts to listen for a post's end. Call it before Accept, or the end may come first. Close it afterwards.
func (o *Outbox) Watch(id, sender string) (*Watch, error) {
	all := &o.waiters
	all.mu.Lock()
	defer all.mu.Unlock()
	limits := &o.cfg.Load().Limits
	if all.count >= limits.Waiting {
		return nil, ErrCrowded
	}
	if all.bySender[sender] >= limits.SenderQueue+spareWatches {
		return nil, ErrSenderFull
	}
	if all.byID == nil {
		all.byID, all.bySender = map[string][]*Watch{}, map[string]int{}
	}
	w := &Watch{o, id, sender, make(chan *Post, 1)}
	all.byID[id] = append(all.byID[id], w)
	all.bySender[sender]++
	all.count++
	return w, nil
}

// Close stops listening.
func (w *Watch) Close() {
	all := &w.o.waiters
	all.mu.Lock()
	defer all.mu.Unlock()
	all.count--
	all.bySender[w.sender]--
	if all.bySender[w.sender] == 0 {
		delete(all.bySender, w.sender)
	}
	all.byID[w.id] = slices.DeleteFunc(all.byID[w.id], func(other *Watch) bool { return other == w })
	if len(all.byID[w.id]) == 0 {
		delete(all.byID, w.id)
	}
}

func (all *waiters) tell(id string, p *Post) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, w := range all.byID[id] {
		select {
		case w.news <- p:
		default:
		}
	}
}

// Wait returns the post once it has ended, or as it stands after d or when ctx ends. The word of another
// replica may be lost, so it also looks now and then. If Valkey cannot be read, it returns p.
func (w *Watch) Wait(ctx context.Context, p *Post, d time.Duration) *Post {
	deadline := time.Now().Add(d)
	timer := time.NewTimer(min(d, poll))
	defer timer.Stop()
	for !p.State.Ended() {
		select {
		case ended := <-w.news:
			if ended != nil && ended.Ended >= p.Queued { // not the end of an earlier go under this key
				return ended
			}
		case <-timer.C:
		case <-ctx.Done():
			return p
		}
		if stored, err := w.o.Get(ctx, w.id); err == nil {
			p = stored
		}
		if time.Until(deadline) <= 0 {
			break
		}
		timer.Reset(min(time.Until(deadline), poll))
	}
	return p
}
