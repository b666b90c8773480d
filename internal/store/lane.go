package store

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// In each turn of its loop, Valkey reads 16 KiB from every connection, runs what has come, and syncs once.
// So a load is carried best in batches of that size, side by side.
const (
	batchBytes = 14 << 10
	// carriers is how many of a lane's batches may be out at once.
	carriers = 16
	// A batch that is not full leaves only while fewer than eager are out. With one, Postern and Valkey would take turns to wait.
	eager = 2
	// laneDepth is how many batches may be out or waiting.
	laneDepth = 1024
)

var errBacklog = errors.New("too many writes are waiting for Valkey")

// lane gathers writes into batches. Those of one batch share a round trip and a WAIT.
type lane struct {
	batches chan *batch // to the carriers

	mu     sync.Mutex
	open   *batch // takes writes until it is full, or a carrier has it
	out    int    // batches that were put in batches, and have not ended
	quorum quorum // as the last batch found it
	closed bool
}

type batch struct {
	shard  Shard // the first write's; on a Cluster, every write's
	opened time.Time
	runs   []run
	bytes  int
	out    bool

	done chan struct{}
	err  error // no write of the batch is confirmed
}

// add puts a call in a batch, and returns that.
func (l *lane) add(shard Shard, script *Script, full bool, c *call) (*batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, errNotConnected
	}
	if l.open != nil && time.Since(l.open.opened) > timeout/4 { // a new write must not share the fate of a batch that is too old to be sent
		l.dispatch(true)
	}
	if l.open == nil {
		if l.out == laneDepth {
			return nil, errBacklog
		}
		l.open = &batch{shard: shard, opened: time.Now(), done: make(chan struct{})}
	}
	b := l.open
	i := slices.IndexFunc(b.runs, func(r run) bool { return r.script == script })
	if i < 0 {
		i, b.runs = len(b.runs), append(b.runs, run{script: script})
	}
	r := &b.runs[i]
	r.calls, r.full = append(r.calls, c), r.full || full
	b.bytes += c.size()
	l.dispatch(b.bytes >= batchBytes)
	return b, nil
}

// dispatch offers the open batch to the carriers, if it is to take no more writes or few others are out.
func (l *lane) dispatch(full bool) {
	b := l.open
	if b == nil {
		return
	}
	if full {
		l.open = nil
	}
	if !b.out && (full || l.out < eager) {
		b.out = true
		l.out++
		l.batches <- b
	}
}

// take lets no more writes into a batch, and returns the quorum to expect for it.
func (l *lane) take(b *batch) quorum {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == b {
		l.open = nil
	}
	return l.quorum
}

// end wakes the writers of a batch that was taken.
func (l *lane) end(b *batch, found quorum, err error) {
	l.mu.Lock()
	l.quorum = found
	l.out--
	l.dispatch(false)
	l.mu.Unlock()
	b.end(err)
}

// close fails the writes that are waiting, and all later ones. The carriers must have stopped.
func (l *lane) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.open != nil && !l.open.out {
		l.open.end(errNotConnected)
	}
	close(l.batches)
	for b := range l.batches {
		b.end(errNotConnected)
	}
}

func (b *batch) end(err error) {
	b.err = err
	close(b.done)
}
