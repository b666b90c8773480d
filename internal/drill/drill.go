// Package drill tests Postern's promises from outside. It runs real replicas on
// a real Valkey in front of a backend that keeps a ledger, posts to them while
// it breaks all three, and then compares three records: what senders were told,
// what the backend stored, and what each member read from the inbox.
//
// It speaks to Postern only over HTTP and shares no code with it.
package drill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/testbed"
)

// A Backend is what help the chat backend gives with a post that it may have stored.
type Backend string

// The kinds of backend.
const (
	Dedupe Backend = "dedupe" // it stores one message for each key
	Lookup Backend = "lookup" // it shows each message's key in the room's history
	Plain  Backend = "plain"  // it does neither
)

// Options describe one drill.
type Options struct {
	Topology testbed.Topology
	Backend  Backend
	Posts    int // at least this many: posting goes on until the last fault is over
	Faults   int
	Replicas int
	Seed     uint64 // fixes the faults and their order, but not the moments at which they strike

	Binary   string    // the Postern under test
	Dir      string    // an empty folder for the servers' data and logs
	Progress io.Writer // told what is going on
}

const (
	// patience is how long the drill waits with nothing moving before it stops
	// waiting. It is several times what recovery from any fault should take.
	patience      = 30 * time.Second
	progressEvery = 5 * time.Second
)

var errStalled = fmt.Errorf("nothing was delivered for %v, with no fault in force", patience)

type drill struct {
	Options
	*rig
	client  *client
	senders *senders
	readers *readers
	log     *log.Logger
	began   time.Time
	inForce atomic.Int64 // faults that have begun and are not mended yet
	struck  atomic.Int64 // faults that have run their course
}

// Run carries out a drill. An error means that it could not be carried out;
// the verdict on Postern is [Report.Err].
func Run(ctx context.Context, options Options) (*Report, error) {
	d := &drill{Options: options, log: log.New(options.Progress, "", 0), began: time.Now()}
	d.say("starting %d replicas on Valkey (%s), with a %s backend and seed %d", d.Replicas, d.Topology, d.Backend, d.Seed)
	d.rig = &rig{}
	defer d.close()
	if err := d.start(ctx, options); err != nil {
		return nil, err
	}
	d.client = newClient(d.replicas)
	defer d.client.close()
	d.senders, d.readers = &senders{client: d.client}, newReaders(d.client)

	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { d.readers.run(ctx) })
	background.Go(func() { d.showProgress(ctx) })

	trouble := d.storm(ctx)
	d.say("posting is over; reading every receipt")
	d.senders.collectReceipts(ctx)
	d.say("waiting for the last rows")
	report := d.auditAtRest(ctx)

	report.Faults, report.Took = int(d.struck.Load()), time.Since(d.began)
	report.Trouble = errors.Join(trouble, d.checkReplicas(), d.client.surprises())
	return report, ctx.Err()
}

// storm posts until enough was accepted and every fault has come and gone.
func (d *drill) storm(ctx context.Context) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	go abortWhenStill(ctx, abort, d.excusingFaults(d.chat.Stored))

	var posting, faulting sync.WaitGroup
	var calm atomic.Bool
	posting.Go(func() {
		d.senders.run(ctx, d.Seed, func() bool { return calm.Load() && d.senders.accepted() >= d.Posts })
	})
	for _, track := range plan(d.Options) {
		faulting.Go(func() {
			if err := d.strike(ctx, track); err != nil {
				abort(err)
			}
		})
	}
	faulting.Wait()
	calm.Store(true)
	posting.Wait()
	return context.Cause(ctx)
}

// strike runs a track's faults one after another, spread over the posts. Each
// waits for messages to flow again, or it would strike an idle system.
func (d *drill) strike(ctx context.Context, track []fault) error {
	share := d.Posts / (len(track) + 1)
	for i, f := range track {
		for due := max((i+1)*share, d.chat.Stored()+share/4+1); d.chat.Stored() < due; {
			if !sleep(ctx, 10*time.Millisecond) {
				return nil
			}
		}
		d.say("fault: %s", f.name)
		d.inForce.Add(1)
		err := f.inflict(ctx, d.rig, f.dice)
		d.inForce.Add(-1)
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		d.struck.Add(1)
	}
	return nil
}

// excusingFaults counts time under a fault as progress. On a busy machine, six
// servers take longer than [patience] to load their files, through no fault of Postern's.
func (d *drill) excusingFaults(progress func() int) func() int {
	excused := 0
	return func() int {
		excused += int(d.inForce.Load())
		return progress() + excused
	}
}

// auditAtRest audits once the inboxes have stopped growing, or have had long
// enough to: a broken Postern may write rows for ever. Rows count as missing
// only once no more of them come, unless the drill has failed anyway.
func (d *drill) auditAtRest(ctx context.Context) *Report {
	const rest = 2 * time.Second
	missing, since := math.MaxInt, time.Now()
	for {
		before := d.readers.rows()
		if sleep(ctx, rest) && d.readers.rows() != before && time.Since(since) < patience {
			continue
		}
		report := audit(evidence{posts: d.senders.posts, inboxes: d.readers.inboxes(), ledger: d.ledger(), members: d.chat.Members})
		if report.Missing.Count < missing {
			missing, since = report.Missing.Count, time.Now()
		}
		broken := report.Lost.Count+report.Doubled.Count > 0 // a row yet to come may excuse a reordering
		if missing == 0 || broken || time.Since(since) >= patience || ctx.Err() != nil {
			return report
		}
	}
}

func (d *drill) showProgress(ctx context.Context) {
	for sleep(ctx, progressEvery) {
		d.say("%d accepted, %d stored, %d rows read, %d of %d faults",
			d.senders.accepted(), d.chat.Stored(), d.readers.rows(), d.struck.Load(), d.Faults)
	}
}

func (d *drill) say(format string, args ...any) {
	d.log.Printf("%6.1fs  %s", time.Since(d.began).Seconds(), fmt.Sprintf(format, args...))
}

// abortWhenStill calls abort once progress has not changed for [patience].
func abortWhenStill(ctx context.Context, abort context.CancelCauseFunc, progress func() int) {
	last, since := progress(), time.Now()
	for sleep(ctx, time.Second) {
		if now := progress(); now != last {
			last, since = now, time.Now()
		} else if time.Since(since) > patience {
			abort(errStalled)
		}
	}
}

// sleep reports whether it slept to the end.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
