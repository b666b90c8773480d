package backend

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/telemetry"
)

// Outcome is what an attempt says about whether the backend has stored a post.
type Outcome string

// The outcomes.
const (
	Delivered Outcome = "delivered" // it has
	NotTaken  Outcome = "not_taken" // it has not, and may if asked again
	Refused   Outcome = "refused"   // it has not, and will not
	Unsure    Outcome = "unsure"    // it may have
)

// Result is one attempt.
type Result struct {
	Outcome  Outcome
	Reply    *Message  // as it came, or nil
	Plain    *Message  // the same, decoded
	TimedOut bool      // there is no reply because none came in time
	RetryAt  time.Time // when the backend asks to be tried again, if it says
}

// Status returns the reply's status, or zero.
func (r *Result) Status() int {
	if r.Reply == nil {
		return 0
	}
	return r.Reply.Status
}

// Sickly reports whether the backend itself may be at fault, and not the post or its sender.
func (r *Result) Sickly() bool {
	return r.Outcome != Delivered && (r.Reply == nil || r.Reply.Status >= 500)
}

// Prepare returns a post as the backend is to get it, every time, and the key under which the backend
// deduplicates it: the client's own or, if it gave none there, id. That is "" if there is no such key.
func Prepare(route *config.Route, request *Message, id string) (out *Message, dedupeKey string) {
	out = request.Clone()
	for _, f := range route.Strip {
		out.Set(f)
	}
	if route.BackendDedupe != nil {
		dedupeKey = out.Fill(route.BackendDedupe.Key, id)
	}
	if route.Lookup != nil {
		for _, f := range route.Lookup.Marker {
			out.Set(f, id)
		}
	}
	// Postern must be able to read the reply, and of the encodings it reads only gzip.
	if AcceptsGzip(out.Header) {
		out.Header.Set("Accept-Encoding", "gzip")
	} else {
		delete(out.Header, "Accept-Encoding")
	}
	return out, dedupeKey
}

// Dedupes reports whether the backend will deduplicate a post from a device.
func Dedupes(route *config.Route, request *Message, device string) bool {
	dedupe := route.BackendDedupe
	return dedupe.Covers(device) && (request.Get(dedupe.Key) != "" || request.Clone().Fill(dedupe.Key, "key") != "")
}

// AcceptsGzip reports whether a request allows a gzipped reply.
func AcceptsGzip(header http.Header) bool {
	for coding := range strings.SplitSeq(strings.Join(header["Accept-Encoding"], ","), ",") {
		name, weight, weighted := strings.Cut(strings.ReplaceAll(coding, " ", ""), ";q=")
		if strings.EqualFold(name, "gzip") {
			return !weighted || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}

// Post makes one attempt with a prepared post. Nothing is sent unless allowed, asked at the last moment, agrees.
func (b *Backend) Post(ctx context.Context, route *config.Route, request *Message, allowed func() bool) Result {
	cfg := b.cfg.Load()
	telemetry.Inject(ctx, request.Header)
	// The reply is stored, so it is bounded; but it may well echo the post, escaped.
	limit := 6*int64(cfg.Limits.Body) + 1<<20
	reply, err := b.Pool().exchange(ctx, request, time.Now().Add(cfg.Delivery.Timeout.Duration), limit, allowed)
	switch {
	case errors.Is(err, errNotSent):
		return Result{Outcome: NotTaken}
	case err != nil:
		return Result{Outcome: Unsure, TimedOut: isTimeout(err)}
	}
	plain, err := reply.Plain()
	if err != nil {
		return Result{Outcome: Unsure}
	}
	result := Result{Outcome: Judge(route, plain), Reply: reply, Plain: plain}
	if result.Outcome != Delivered {
		result.RetryAt = retryAt(plain, route.RetryDelay)
	}
	return result
}

// cutOff recognises the 503 with which Envoy, and so a service mesh, answers for a backend that had the request and hung up.
var cutOff = regexp.MustCompile(`^upstream connect error or disconnect/reset before headers\..*reset reason: (connection termination|local reset|remote reset|protocol error)`)

// Judge reads a reply to a post. The narrower tests come first, since an error may be dressed as a 200.
func Judge(route *config.Route, reply *Message) Outcome {
	switch {
	case Duplicate(route, reply):
		return Delivered
	case reply.Status == http.StatusServiceUnavailable && cutOff.Match(reply.Body):
		return Unsure
	case reply.passes(route.NotTaken, true):
		return NotTaken
	case reply.passes(route.Success, reply.Status/100 == 2):
		return Delivered
	case reply.Status >= 500 || reply.passes(route.Unsure, true):
		return Unsure
	}
	return Refused
}

// Duplicate reports whether a reply says that the backend had the post already.
func Duplicate(route *config.Route, reply *Message) bool { return reply.passes(route.Duplicate, true) }

// passes reports whether a reply passes any of the tests. One that lists no status takes anyStatus for its answer on that.
func (m *Message) passes(tests []config.Test, anyStatus bool) bool {
	return slices.ContainsFunc(tests, func(t config.Test) bool {
		return (slices.Contains(t.Status, m.Status) || len(t.Status) == 0 && anyStatus) && m.Satisfies(t.Where)
	})
}

// Unquote returns a key without the quotes that the Idempotency-Key header may have.
func Unquote(key string) string {
	if strings.HasPrefix(key, `"`) {
		if bare, err := strconv.Unquote(key); err == nil {
			return bare
		}
	}
	return key
}

func retryAt(reply *Message, delay *config.RetryDelay) time.Time {
	for _, d := range []*config.RetryDelay{delay, {From: config.Selector{{Source: config.Header, Name: "Retry-After"}}, Unit: "s"}} {
		if d == nil {
			continue
		}
		value := reply.Get(d.From)
		if n, err := strconv.ParseFloat(value, 64); err == nil && n >= 0 {
			return d.Until(n, time.Now())
		}
		if at, err := http.ParseTime(value); err == nil {
			return at
		}
	}
	return time.Time{}
}
