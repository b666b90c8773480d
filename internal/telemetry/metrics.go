package telemetry

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Metrics are the counters and histograms. Prometheus sees postern.x.y as postern_x_y, with its unit.
type Metrics struct {
	Requests, Attempts, Ended, Shadow, IdentityChecks, Lookups Counter
	SteppedAside, Takeovers, FanoutFailures, Rows, Pushes      Counter
	Hints, HintFailures, HintsMissed                           Counter
	FalseOnline, FalseOffline                                  Counter

	DeliveryLag, FanoutLag, InboxInsert, AckLag, SyncSize Histogram

	meter metric.Meter
}

func newMetrics(meter metric.Meter) *Metrics {
	counter := func(name, help, labels string, values ...string) Counter {
		counter := Counter{strings.Fields(labels), &sync.Map{}}
		_, _ = meter.Int64ObservableCounter("postern."+name, metric.WithDescription(help), metric.WithInt64Callback(counter.observe)) // the names are valid
		if labels == "" {
			values = []string{""}
		}
		for _, value := range values { // a series must exist before its first event, or increase() misses that
			counter.Add(0, value)
		}
		return counter
	}
	histogram := func(name, unit, help string, bounds ...float64) Histogram {
		h, _ := meter.Float64Histogram("postern."+name, metric.WithDescription(help), metric.WithUnit(unit),
			metric.WithExplicitBucketBoundaries(bounds...))
		return Histogram{h, &tally{}}
	}
	lag := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400}
	return &Metrics{
		Requests:       counter("posts", "Posts received: accepted, repeat, direct, or the code of the error that refused them.", "result", "accepted", "repeat"),
		Attempts:       counter("attempts", "Attempts to forward a post.", "outcome", "delivered", "not_taken", "refused", "unsure"),
		Ended:          counter("posts.ended", "Posts that ended.", "state", "delivered", "failed", "unknown"),
		Shadow:         counter("shadow.posts", "Posts seen in shadow mode: keyed, keyless, or the code of the error that they would get.", "route result"),
		IdentityChecks: counter("identity.checks", "Identity requests made to the backend.", "result", "verified", "rejected", "unavailable"),
		Lookups:        counter("lookups", "Searches of a room's history for an unsure post.", "result", "found", "absent", "inconclusive", "failed"),
		SteppedAside:   counter("stepped_aside", "Times that a sender's posts moved to the tail of a room.", ""),
		Takeovers:      counter("takeovers", "Posts taken over from a replica that stopped in mid-attempt.", ""),
		FanoutFailures: counter("fanout.failures", "Delivered posts whose members could not be listed.", ""),
		Rows:           counter("inbox.rows", "Inbox rows written.", ""),
		Pushes:         counter("pushes", "Calls of the push webhook.", "result", "sent", "failed"),
		Hints:          counter("hint.attempts", "Hints published for users who hold a lease.", ""),
		HintFailures:   counter("hint.failures", "Hints that reached no replica.", ""),
		HintsMissed:    counter("hint.missed", "Heartbeats that found rows of which no hint had told.", ""),
		FalseOnline:    counter("presence.false_online", "Hints for a user who held a lease but had no session.", ""),
		FalseOffline:   counter("presence.false_offline", "Live sessions that found their lease had lapsed.", ""),

		DeliveryLag: histogram("delivery.lag", "s", "From acceptance to delivery.", lag...),
		FanoutLag:   histogram("fanout.lag", "s", "From delivery to the last member's row.", lag...),
		InboxInsert: histogram("inbox.insert", "s", "Writing one chunk of rows.", lag...),
		AckLag:      histogram("ack.lag", "s", "From a row to the acknowledgement that names it.", lag...),
		SyncSize:    histogram("sync.size", "{row}", "Rows in one inbox page.", 0, 1, 5, 10, 50, 100, 500, 1000),

		meter: meter,
	}
}

// Gauge adds a metric that is read at each scrape. It is left out while read reports false.
func (m *Metrics) Gauge(name, unit, help string, read func() (value float64, known bool)) {
	_, _ = m.meter.Float64ObservableGauge("postern."+name, metric.WithDescription(help), metric.WithUnit(unit),
		metric.WithFloat64Callback(func(_ context.Context, o metric.Float64Observer) error {
			if value, known := read(); known {
				o.Observe(value)
			}
			return nil
		}))
}

// Counter counts events, under at most two labels. OpenTelemetry reads the totals when it collects.
type Counter struct {
	labels []string
	totals *sync.Map // *atomic.Int64 by labelValues
}

type labelValues [2]string

// Inc counts one event.
func (c Counter) Inc(values ...string) { c.Add(1, values...) }

// Add counts n events. There is a value for each label, from a small fixed set.
func (c Counter) Add(n int, values ...string) { c.of(values).Add(int64(n)) }

// Total returns how many events this process has counted.
func (c Counter) Total(values ...string) int64 { return c.of(values).Load() }

func (c Counter) of(values []string) *atomic.Int64 {
	var key labelValues
	copy(key[:], values)
	total, ok := c.totals.Load(key)
	if !ok {
		total, _ = c.totals.LoadOrStore(key, new(atomic.Int64))
	}
	return total.(*atomic.Int64)
}

func (c Counter) observe(_ context.Context, o metric.Int64Observer) error {
	for values, total := range c.totals.Range {
		labels := make([]attribute.KeyValue, len(c.labels))
		for i, name := range c.labels {
			labels[i] = attribute.String(name, values.(labelValues)[i])
		}
		o.Observe(total.(*atomic.Int64).Load(), metric.WithAttributes(labels...))
	}
	return nil
}

// Histogram records a distribution.
type Histogram struct {
	histogram metric.Float64Histogram
	tally     *tally
}

type tally struct{ count, millionths atomic.Int64 }

// Record adds one value.
func (h Histogram) Record(value float64) {
	h.tally.count.Add(1)
	h.tally.millionths.Add(int64(value * 1e6))
	h.histogram.Record(context.Background(), value)
}

// Total returns how many values this process has recorded, and their sum in millionths.
func (h Histogram) Total() (count, millionths int64) {
	return h.tally.count.Load(), h.tally.millionths.Load()
}

// Since records the seconds that have passed.
func (h Histogram) Since(start time.Time) { h.Record(max(time.Since(start).Seconds(), 0)) }
