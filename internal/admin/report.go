package admin

import (
	"cmp"
	"context"
	_ "embed"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/outbox"
)

// Each replica adds reports to one stream, which forgets them after a while. Each one's latest report
// says that it lives and what it sees, and all of them together are the console's plots.
const (
	// tick is the time between a busy replica's reports, and heartbeat between an idle one's.
	tick      = 2 * time.Second
	heartbeat = 10 * time.Second
	// A replica that has not reported is silent after silentAfter, and is listed until goneAfter.
	silentAfter = heartbeat + 3*tick
	goneAfter   = 2 * time.Minute
	// history is how long reports are kept.
	history = 10 * time.Minute
)

//go:embed report.lua
var reportLua string

var (
	reportsKey   = store.Shard(0).Key("reports")
	reportScript = store.NewScript(reportLua)
)

// Replica is one Postern process, and what it sees.
type Replica struct {
	ID           string    `json:"id" cbor:"1,keyasint"`
	Host         string    `json:"host" cbor:"2,keyasint"`
	Version      string    `json:"version" cbor:"3,keyasint"`
	Mode         string    `json:"mode" cbor:"4,keyasint"`
	State        string    `json:"state" cbor:"5,keyasint"`
	StartedAt    time.Time `json:"started_at" cbor:"6,keyasint"`
	BackendError string    `json:"backend_error,omitempty" cbor:"7,keyasint,omitempty"`
	BackendSince time.Time `json:"backend_since" cbor:"8,keyasint"` // when it last went down or came up
	Sessions     int       `json:"sessions" cbor:"9,keyasint,omitempty"`
}

// The states of a Replica.
const (
	Serving  = "serving"
	Stopping = "stopping"
	Silent   = "silent"
	stopped  = "stopped"
)

// counts is what a replica has done. A lag is a number of samples, and their sum in microseconds.
type counts [9]int64

const (
	accepted = iota
	delivered
	endedBadly
	deliveryLag
	fanoutLag = deliveryLag + 2
	ackLag    = fanoutLag + 2
)

type report struct {
	Replica Replica       `cbor:"1,keyasint"`
	At      store.Millis  `cbor:"2,keyasint"` // a whole number of ticks
	Counts  counts        `cbor:"3,keyasint"` // over the last Span
	Span    time.Duration `cbor:"4,keyasint"`
	Depth   int64         `cbor:"5,keyasint,omitempty"`
	Age     time.Duration `cbor:"6,keyasint,omitempty"`
}

func (a *Admin) self() Replica {
	host, _ := os.Hostname() // it is only a label
	backend := a.Backend.Status()
	r := Replica{
		ID: a.Store.Replica, Host: host, Version: a.version, Mode: a.Config.Load().Mode, State: Serving, StartedAt: a.started,
		BackendError: text(backend.Down), BackendSince: backend.Since.UTC(), Sessions: a.Presence.Sessions(),
	}
	if a.draining.Load() {
		r.State = Stopping
	}
	return r
}

func countsOf(m *telemetry.Metrics) (c counts) {
	c[accepted], c[delivered] = m.Requests.Total("accepted"), m.Ended.Total(string(outbox.Delivered))
	c[endedBadly] = m.Ended.Total(string(outbox.Failed)) + m.Ended.Total(string(outbox.Unknown))
	for i, lag := range map[int]telemetry.Histogram{deliveryLag: m.DeliveryLag, fanoutLag: m.FanoutLag, ackLag: m.AckLag} {
		c[i], c[i+1] = lag.Total()
	}
	return c
}

// Run reports on this replica until ctx ends, and then says that it has stopped. A report that is lost leaves a gap in the plots.
func (a *Admin) Run(ctx context.Context) {
	var last report
	var before counts
	for since := time.Now(); store.Sleep(ctx, time.Until(time.Now().Truncate(tick).Add(tick))); {
		now, totals := time.Now(), countsOf(a.Telemetry.Metrics)
		r := report{Replica: a.self(), At: store.At(now.Round(tick)), Span: max(now.Sub(since), tick)}
		for i := range totals {
			r.Counts[i] = totals[i] - before[i]
		}
		since, before = now, totals
		idle := last.Depth == 0 && last.Counts == (counts{}) && r.Counts == (counts{})
		if idle && r.Replica == last.Replica && r.At.Sub(last.At) < heartbeat {
			continue
		}
		stats, err := a.Outbox.Stats(ctx)
		if err != nil {
			continue
		}
		r.Depth, r.Age = stats.Posts, stats.Oldest
		if a.send(ctx, r) == nil {
			last = r
		}
	}
	farewell := report{Replica: a.self()}
	farewell.Replica.State = stopped
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second/2)
	defer cancel()
	_ = a.send(ctx, farewell) // or it goes silent
}

func (a *Admin) send(ctx context.Context, r report) error {
	_, err := a.Store.Eval(ctx, reportScript, []string{reportsKey}, store.Arg(store.Encode(r)), store.Ms(history))
	return err
}

// reports returns those of the last while, oldest first.
func (a *Admin) reports(ctx context.Context, while time.Duration) ([]report, error) {
	reply, err := a.Store.Do(ctx, "XRANGE", reportsKey, store.Itoa(store.Now().Add(-while)), "+")
	if err != nil {
		return nil, err
	}
	entries, err := reply.AsXRange()
	var reports []report
	for _, entry := range entries {
		var r report
		if store.Decode([]byte(entry.FieldValues["r"]), &r) == nil { // another version's may not be readable
			reports = append(reports, r)
		}
	}
	return reports, err
}

// others returns the other replicas, in the order in which they started.
func (a *Admin) others(ctx context.Context) ([]Replica, error) {
	if a.Config.Load().Valkey.URL == "" { // only the holder of data_dir's lock can use this Valkey
		return nil, nil
	}
	reports, err := a.reports(ctx, goneAfter)
	latest := map[string]Replica{}
	for _, r := range reports {
		if store.Now().Sub(r.At) > silentAfter && r.Replica.State != stopped {
			r.Replica.State = Silent
		}
		latest[r.Replica.ID] = r.Replica
	}
	maps.DeleteFunc(latest, func(id string, r Replica) bool { return id == a.Store.Replica || r.State == stopped })
	return slices.SortedFunc(maps.Values(latest), func(a, b Replica) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID))
	}), err
}
