package outbox

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
)

// traceAttempt records the wait that is now over, and starts the attempt's span.
func (o *Outbox) traceAttempt(t *turn, p *Post) (context.Context, trace.Span) {
	if len(p.Trace) == 0 {
		return t.ctx, noop.Span{}
	}
	ctx, last := p.Trace.Into(t.ctx), p.Last()
	// Stored times are rounded down, and a span that starts before its parent reads as clock skew.
	waited := max(time.Since((max(p.Queued, last.At+store.Millis(last.TookMS)) + 1).Time()), 0)
	_, queue := o.t.Tracer.Start(ctx, "queue", trace.WithTimestamp(time.Now().Add(-waited)))
	queue.End() // its parent names the post
	return o.t.Tracer.Start(ctx, "forward", trace.WithSpanKind(trace.SpanKindClient))
}

// endAttempt ends the attempt's span. It gives all the attributes at once, since each call copies those before.
func (o *Outbox) endAttempt(span trace.Span, t *turn, p *Post, a *attempt) {
	if !span.IsRecording() {
		return
	}
	attributes := append(make([]attribute.KeyValue, 0, 6), attribute.String("http.request.method", t.request.Method),
		attribute.String("url.template", t.route.Template(t.request.Method, t.request.Target)),
		attribute.String("server.address", o.cfg.Load().Upstream.URL.Hostname()), attribute.String("postern.outcome", string(a.Outcome)))
	if p.Attempts > 0 {
		attributes = append(attributes, attribute.Int("http.request.resend_count", p.Attempts))
	}
	if a.Reply != nil {
		attributes = append(attributes, attribute.Int("http.response.status_code", a.Status()))
	}
	telemetry.Describe(span, "forward", p.ID, p.Room, attributes...)
	if a.Outcome != backend.Delivered {
		telemetry.Fail(span, string(a.Outcome))
	}
	span.End()
}
