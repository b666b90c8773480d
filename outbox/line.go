package outbox

import (
	"context"
	"sync"
	"time"

	"github.com/postern/postern/internal/store"
)

var dueScript = store.LoadScript(lua, "due")

const (
	// poll is how often a schedule is read when this replica knows of no reason to: others may have left work in it.
	poll = time.Second
	// dueAtOnce is how many rooms of one shard are claimed together.
	dueAtOnce = 64
)

// line finds the rooms that need work, in one of the two lines that each room has: posts, and fan-out.
type line struct {
	lineKeys

	o *Outbox
	// work claims a room, calls claimed once it knows whether it has it, and returns when it has let go.
	work   func(room string, claimed func())
	turns  *gate       // rooms that this replica holds, or is claiming
	idle   chan func() // to the goroutines that have ended a turn
	wakeUp [store.Shards]chan struct{}
}

func newLine(o *Outbox, keys lineKeys, work func(string, func()), limit func() int) *line {
	l := &line{lineKeys: keys, o: o, work: work, turns: &gate{limit: limit}, idle: make(chan func())}
	for i := range l.wakeUp {
		l.wakeUp[i] = make(chan struct{}, 1)
	}
	return l
}

// wake says that this replica has changed a shard's schedule.
func (l *line) wake(shard store.Shard) {
	select {
	case l.wakeUp[shard] <- struct{}{}:
	default:
	}
}

// dispatch gives a shard's rooms their turns, longest waiting first, until ctx ends.
func (l *line) dispatch(ctx context.Context, shard store.Shard) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wakeUp[shard]:
		case <-timer.C:
		}
		timer.Reset(l.step(ctx, shard))
	}
}

// step starts work on the rooms that are due, and returns how long to wait before looking again.
func (l *line) step(ctx context.Context, shard store.Shard) time.Duration {
	reply, err := l.o.store.Eval(ctx, dueScript, []string{shard.Key(l.due), shard.Key(l.holds)}, store.Itoa(dueAtOnce))
	if err != nil {
		l.o.failed[shard].Store(int64(store.Now()))
		return poll / 4
	}
	due := store.Strings(reply)
	next := time.Duration(store.Atoi(due[0])) * time.Millisecond
	if next < 0 {
		return poll
	}
	// Until a room is claimed it is still due, and would be listed again.
	var claims sync.WaitGroup
	defer claims.Wait()
	for _, room := range due[1:] {
		if !l.turns.acquire(ctx) {
			break
		}
		claims.Add(1)
		l.spend(func() { l.work(room, claims.Done) })
	}
	return min(next, poll)
}

// spend runs a job on a turn that the caller has taken, and then gives the turn back. Its goroutine stays
// for another job, because growing a new one's stack would add a twentieth to a post's CPU time.
func (l *line) spend(job func()) {
	select {
	case l.idle <- job:
	default:
		go func(job func()) { // a captured job would keep its post in memory during the wait
			for open := true; open; job, open = <-l.idle {
				job()
				l.turns.release()
			}
		}(job)
	}
}

// close gives no more turns, and waits for those that were given.
func (l *line) close() {
	l.turns.close()
	close(l.idle)
}

// insist repeats a write until Valkey confirms it, and reports false if ctx ended first.
// It also returns when it last asked, from which any lease in the reply must be counted.
func (o *Outbox) insist(ctx context.Context, shard store.Shard, script *store.Script, keys []string, args func() []string) (reply []string, asked time.Time, ok bool) {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, poll/2) {
		asked = time.Now()
		answer, err := o.store.Commit(shard, script, keys, args()...)
		if err == nil {
			return store.Strings(answer), asked, true
		}
		o.failed[shard].Store(int64(store.Now()))
		o.complain(err)
		if !store.Sleep(ctx, pause) {
			return nil, asked, false
		}
	}
}

func fixed(args ...string) func() []string { return func() []string { return args } }

func (o *Outbox) complain(err error) {
	o.complaints.Do(func() { o.t.Log.Warn("a write to Valkey failed, and will be tried again", "error", err) })
}
