package telemetry

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Parent is a span as it is stored with a post: trace id, span id, flags, and then any tracestate.
// It is empty if the post is not traced.
type Parent []byte

const parentSize = 16 + 8 + 1

// ParentOf returns the span in ctx.
func ParentOf(ctx context.Context) Parent {
	span := trace.SpanContextFromContext(ctx)
	if !span.IsValid() {
		return nil
	}
	traceID, spanID := span.TraceID(), span.SpanID()
	p := append(append(make(Parent, 0, parentSize), traceID[:]...), spanID[:]...)
	return append(append(p, byte(span.TraceFlags())), span.TraceState().String()...)
}

// Into returns a context whose new spans are p's children.
func (p Parent) Into(ctx context.Context) context.Context {
	if len(p) < parentSize {
		return ctx
	}
	state, _ := trace.ParseTraceState(string(p[parentSize:])) // it was valid when stored
	return trace.ContextWithRemoteSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(p[:16]), SpanID: trace.SpanID(p[16:24]), TraceFlags: trace.TraceFlags(p[24]), TraceState: state,
	}))
}

// TraceID returns the trace's id in hex, or "".
func (p Parent) TraceID() string {
	if len(p) < parentSize {
		return ""
	}
	return trace.TraceID(p[:16]).String()
}

// Extract continues the caller's traceparent.
func Extract(ctx context.Context, header http.Header) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(header))
}

// Inject passes the span in ctx on to the backend.
func Inject(ctx context.Context, header http.Header) {
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
}

// Describe names the post that a span is a stage of, by the messaging conventions, along with more attributes.
func Describe(span trace.Span, operation, id, room string, more ...attribute.KeyValue) {
	if span.IsRecording() {
		span.SetAttributes(append(append(make([]attribute.KeyValue, 0, 4+len(more)),
			attribute.String("messaging.system", "postern"), attribute.String("messaging.operation.name", operation),
			attribute.String("messaging.message.id", id), attribute.String("messaging.destination.name", room)), more...)...)
	}
}

// Fail marks a span as failed. The kind comes from a fixed set: an error's own text may hold a URL.
func Fail(span trace.Span, kind string) {
	span.SetAttributes(attribute.String("error.type", kind))
	span.SetStatus(codes.Error, kind)
}
