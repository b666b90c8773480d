package inbox

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/postern/postern/internal/telemetry"
)

// stages is what happened to a run of events, and when.
type stages struct {
	began, appending, hinting time.Time
	users, hints              int
	hintErr                   error
	unlisted                  bool
}

// trace adds the shared work to each event's own trace: three spans, however many the members.
func (in *Inbox) trace(run []Event, s stages) {
	for _, e := range run {
		ctx, fanout := in.t.Tracer.Start(e.Trace.Into(context.Background()), "fanout", trace.WithTimestamp(s.began), trace.WithSpanKind(trace.SpanKindConsumer))
		if !fanout.IsRecording() {
			continue
		}
		telemetry.Describe(fanout, "fanout", e.ID, e.Room, attribute.Int("postern.recipients", s.users), attribute.Int("messaging.batch.message_count", len(run)))
		if s.unlisted {
			telemetry.Fail(fanout, "members_unknown")
			fanout.End()
			continue
		}
		_, appended := in.t.Tracer.Start(ctx, "inbox.append", trace.WithTimestamp(s.appending), trace.WithAttributes(attribute.Int("postern.rows", s.users)))
		appended.End(trace.WithTimestamp(s.hinting))
		_, hint := in.t.Tracer.Start(ctx, "hint", trace.WithTimestamp(s.hinting), trace.WithSpanKind(trace.SpanKindProducer),
			trace.WithAttributes(attribute.Int("postern.hints", s.hints)))
		if s.hintErr != nil {
			telemetry.Fail(hint, "not_published")
		}
		hint.End()
		fanout.End()
	}
}
