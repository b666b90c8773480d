package store

import (
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// Valkey does nothing else while it runs a batch, so these bound how long one keeps the rest waiting.
	batchStrings = 2560 // keys and arguments
	batchBytes   = 4 << 20
	// laneDepth is how many batches may wait.
	laneDepth = 512
)

var errBacklog = errors.New("too many writes are waiting for Valkey")

// lane gathers writes into batches. All that come while the carriers are busy go together,
// and share one round trip, one fsync and one WAIT.
type lane struct {
	batches chan *batch

	mu     sync.Mutex
	open   *batch // the last of batches, until a carrier takes it
	closed bool
}

type batch struct {
	shard          Shard // the first write's; on a Cluster, every write's
	opened         time.Time
	runs           []run
	strings, bytes int

	done chan struct{}
	err  error // no write of the batch is confirmed
}

// add puts a call in a batch, and returns that.
func (l *lane) add(shard Shard, script *Script, full bool, c *call) (*batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.open
	switch {
	case l.closed:
		return nil, errNotConnected
	case b != nil && b.strings < batchStrings && b.bytes < batchBytes:
	case len(l.batches) == cap(l.batches):
		return nil, errBacklog
	default:
		b = &batch{shard: shard, opened: time.Now(), done: make(chan struct{})}
		l.open = b
		l.batches <- b
	}
	i := slices.IndexFunc(b.runs, func(r run) bool { return r.script == script })
	if i < 0 {
		i, b.runs = len(b.runs), append(b.runs, run{script: script})
	}
	r := &b.runs[i]
	r.calls, r.full = append(r.calls, c), r.full || full
	b.strings += len(c.keys) + len(c.args)
	for _, arg := range c.args {
		b.bytes += len(arg)
	}
	return b, nil
}

// seal lets no more writes into a batch that a carrier has taken.
func (l *lane) seal(b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == b {
		l.open = nil
	}
}

// close fails the writes that are waiting, and all later ones. The carriers must have stopped.
func (l *lane) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	close(l.batches)
	for b := range l.batches {
		b.end(errNotConnected)
	}
}

func (b *batch) end(err error) {
	b.err = err
	close(b.done)
}
