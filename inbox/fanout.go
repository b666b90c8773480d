package inbox

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
)

// Event is the end of a post, waiting to become rows.
type Event struct {
	// Position grows from each of a room's events to the next, and is never used again.
	Position int64 `cbor:"-"`

	Kind    Kind             `cbor:"1,keyasint,omitempty"`
	ID      string           `cbor:"2,keyasint"`
	Room    string           `cbor:"3,keyasint"`
	Sender  string           `cbor:"4,keyasint"`
	Key     string           `cbor:"5,keyasint,omitempty"`
	EventID string           `cbor:"6,keyasint,omitempty"`
	Reason  string           `cbor:"7,keyasint,omitempty"`
	At      store.Millis     `cbor:"8,keyasint"`
	Trace   telemetry.Parent `cbor:"9,keyasint,omitempty"`
	// To is who gets a row, each once. If it is empty, the room's members do.
	To []string `cbor:"10,keyasint,omitempty"`
	// Caller is a backend.Message with the sender's credentials, sealed and bound to CallerBinding.
	Caller []byte `cbor:"11,keyasint,omitempty"`
}

// CallerBinding ties an Event's sealed Caller to its post.
func CallerBinding(id string) string { return "caller " + id }

// Progress is how far a call of Fanout got.
type Progress struct {
	Done     int           // this many events, from the first, need no more work
	Unlisted []Event       // those of them that made no rows, because the members could not be listed
	Rest     time.Duration // before the next call for this room
}

// Fanout writes the rows for some of a room's waiting events, oldest first, and then hints. It may be
// called any number of times with the same events, even by two replicas at once, and makes each row once.
// Progress holds with an error too.
func (in *Inbox) Fanout(ctx context.Context, room string, events []Event) (Progress, error) {
	began := time.Now()
	plan, rest, err := in.plan(ctx, room, events)
	if err != nil {
		return Progress{Rest: rest}, err
	}
	progress := Progress{Done: len(plan.events)}
	for _, run := range byAudience(plan.events) {
		users := run[0].To
		if len(users) == 0 && !plan.listed {
			progress.Unlisted = append(progress.Unlisted, run...)
			in.trace(run, stages{began: began, unlisted: true})
			continue
		}
		if len(users) == 0 {
			users = plan.members
		}
		if err := in.announce(ctx, room, run, users, began); err != nil {
			return Progress{}, err
		}
	}
	progress.Rest = rest - time.Since(began)
	return progress, nil
}

// byAudience splits events into runs of neighbours that go to the same users.
func byAudience(events []Event) (runs [][]Event) {
	for len(events) > 0 {
		n := 1
		for n < len(events) && slices.Equal(events[n].To, events[0].To) {
			n++
		}
		runs, events = append(runs, events[:n]), events[n:]
	}
	return runs
}

// announce stores rows for a run of events that have one audience, and only then hints.
func (in *Inbox) announce(ctx context.Context, room string, run []Event, users []string, began time.Time) error {
	s := stages{began: began, appending: time.Now(), users: len(users)}
	chunks, err := in.append(ctx, newBatch(room, run), users)
	if err != nil {
		return err
	}
	s.hinting = time.Now()
	for _, e := range run {
		in.t.FanoutLag.Since(e.At.Time())
	}
	s.hints, s.hintErr = in.hint(ctx, chunks)
	in.trace(run, s)
	return nil
}

// hint returns how many hints it published. Its error loses nothing: the rows are stored.
func (in *Inbox) hint(ctx context.Context, chunks []chunk) (int, error) {
	var published atomic.Int64
	var group errgroup.Group
	group.SetLimit(store.Shards)
	for _, c := range chunks {
		group.Go(func() error {
			n, err := in.presence.Hint(ctx, c.users, c.cursor.String())
			published.Add(int64(n))
			return err
		})
	}
	err := group.Wait()
	return int(published.Load()), err
}
