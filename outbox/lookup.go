package outbox

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
)

// A lookup by content takes any match after the room's last known event for the post that it seeks. So no
// other post of that sender's may lie after that event, and whenever one could, the event is forgotten.

// lastKey names the room's last known event, if any route needs that to be kept.
func (o *Outbox) lastKey(room string) string {
	if slices.ContainsFunc(o.cfg.Load().Routes, func(r *config.Route) bool { return r.Lookup != nil }) {
		return prefixLast + room
	}
	return ""
}

// landmark returns what a post that has ended makes of its room's last known event: the key, or "" to leave it,
// and the new event, or "" to forget it.
func (o *Outbox) landmark(t *turn, p *Post) (key, eventID string) {
	key = o.lastKey(p.Room)
	switch {
	case key == "" || p.State == Failed:
		return "", ""
	case t.post.Anchored && o.lastEvent(t) != t.post.After: // it stepped aside, and may be older than those that passed it
		return key, ""
	}
	return key, p.EventID
}

// anchor returns the room's last known event before a post. It must be read while the post is still the head.
func (o *Outbox) anchor(t *turn, p *Post) string {
	if p.Anchored {
		return p.After
	}
	if t.after == nil {
		t.after = new(o.lastEvent(t))
	}
	return *t.after
}

func (o *Outbox) lastEvent(t *turn) string {
	reply, _ := o.store.Do(t.ctx, "GET", store.ShardOf(t.room).Key(prefixLast+t.room)) // without it, a lookup only proves less
	return store.Strings(reply)[0]
}

func (o *Outbox) lookup(ctx context.Context, route *config.Route, p *Post, request *backend.Message, after string) *search {
	ctx, span := o.t.Tracer.Start(p.Trace.Into(ctx), "lookup", trace.WithSpanKind(trace.SpanKindClient))
	defer span.End()
	s := &search{began: store.Now()}
	s.Finding, s.err = o.backend.Lookup(ctx, route, backend.Sought{ID: p.ID, Room: p.Room, Sender: p.Sender, Key: p.Key, Request: request, After: after})
	result := "inconclusive"
	switch {
	case s.Found:
		result = "found"
	case s.Absent:
		result = "absent"
	case s.err != nil:
		result, s.refused = "failed", o.backend.Refuses(ctx, s.err)
		telemetry.Fail(span, "lookup_failed")
		if busy, ok := errors.AsType[*backend.Busy](s.err); ok {
			s.retryAt = busy.RetryAt
		}
		s.outage = ctx.Err() != nil || !s.refused && o.backend.Down(ctx)
	}
	o.t.Lookups.Inc(result)
	telemetry.Describe(span, "lookup", p.ID, p.Room, attribute.String("postern.outcome", result))
	return s
}
