package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"html"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/postern/postern/config"
	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/identity"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/outbox"
	"github.com/postern/postern/presence"
)

// retryAfter is the seconds that a client is asked to wait after a 429 or a 503.
const retryAfter = 2

// Problem is one of Postern's own errors (RFC 9457). If it concerns a stored post, it is that post's receipt too.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	*outbox.Receipt

	relay *backend.Message // the backend's own words, to be sent in its place
}

func (p *Problem) Error() string { return p.Detail }

func badRequest(code, detail string) *Problem {
	return &Problem{Status: http.StatusBadRequest, Code: code, Detail: detail}
}

func unavailable(code, detail string) *Problem {
	return &Problem{Status: http.StatusServiceUnavailable, Code: code, Detail: detail}
}

// meanings says what each error is to a client. The error's own text is the detail.
var meanings = []struct {
	err    error
	status int
	code   string
}{
	{outbox.ErrKeyReused, http.StatusUnprocessableEntity, "key_reused"},
	{outbox.ErrSenderFull, http.StatusTooManyRequests, "sender_queue_full"},
	{outbox.ErrRoomFull, http.StatusTooManyRequests, "room_queue_full"},
	{outbox.ErrCrowded, http.StatusServiceUnavailable, "overloaded"},
	{outbox.ErrNotFound, http.StatusNotFound, "not_found"},
	{outbox.ErrInFlight, http.StatusConflict, "in_flight"},
	{outbox.ErrUnsure, http.StatusConflict, "unsure"},
	{outbox.ErrDelivered, http.StatusConflict, "delivered"},
	{outbox.ErrErased, http.StatusConflict, "request_erased"},
	{inbox.ErrCursor, http.StatusBadRequest, "bad_cursor"},
	{inbox.ErrAhead, http.StatusBadRequest, "bad_cursor"},
	{presence.ErrUserFull, http.StatusTooManyRequests, "too_many_sessions"},
	{presence.ErrReplicaFull, http.StatusServiceUnavailable, "overloaded"},
	{identity.ErrUnavailable, http.StatusServiceUnavailable, "identity_unavailable"},
	{store.ErrFull, http.StatusServiceUnavailable, "store_full"},
}

// problemOf is the one place that decides what an error means. What it does not know is Valkey's.
func (p *Proxy) problemOf(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	if rejected, ok := errors.AsType[*identity.Rejected](err); ok {
		problem := &Problem{Status: http.StatusUnauthorized, Code: "unauthorized", Detail: rejected.Error()}
		if rejected.Reply.Status != 0 {
			problem.relay = rejected.Reply
		}
		return problem
	}
	for _, m := range meanings {
		if errors.Is(err, m.err) {
			if m.status >= 500 {
				p.complain(err)
			}
			return &Problem{Status: m.status, Code: m.code, Detail: m.err.Error()}
		}
	}
	if !errors.Is(err, context.Canceled) {
		p.complain(err)
	}
	return unavailable("store_unavailable", "Postern's store did not answer; a post may have been stored all the same, and a repeat with its key finds out")
}

func (p *Proxy) complain(err error) {
	p.complaints.Do(func() { p.Telemetry.Log.Warn("requests are being refused", "error", err) })
}

func (p *Problem) prepare(header http.Header) {
	if p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable {
		header.Set("Retry-After", strconv.Itoa(retryAfter))
	}
	header.Set("X-Content-Type-Options", "nosniff")
}

func (p *Problem) write(w http.ResponseWriter) {
	p.Type, p.Title = "urn:postern:"+p.Code, http.StatusText(p.Status)
	p.prepare(w.Header())
	writeJSON(w, p.Status, "application/problem+json", p)
}

// render sends a Problem's facts in a template's shape, each escaped for where it stands, and returns the status.
func render(w http.ResponseWriter, t *config.Template, p *Problem) int {
	header, status, receipt := w.Header(), cmp.Or(t.Status, p.Status), cmp.Or(p.Receipt, &outbox.Receipt{})
	facts := []string{
		"{code}", p.Code, "{detail}", p.Detail, "{status}", strconv.Itoa(status), "{id}", receipt.ID, "{state}", string(receipt.State),
		"{room}", receipt.Room, "{key}", receipt.Key, "{event_id}", receipt.EventID,
		"{retry_after}", strconv.Itoa(retryAfter), "{retry_after_ms}", strconv.Itoa(1000 * retryAfter),
	}
	fill := func(text string, escape func(string) string) string {
		escaped := make([]string, len(facts))
		for i := 0; i < len(facts); i += 2 {
			escaped[i], escaped[i+1] = facts[i], escape(facts[i+1])
		}
		return strings.NewReplacer(escaped...).Replace(text)
	}
	p.prepare(header)
	header.Set("Content-Type", "application/json")
	for name, value := range t.Headers {
		header.Set(name, fill(value, url.QueryEscape))
	}
	escape := html.EscapeString
	if media := header.Get("Content-Type"); strings.Contains(media, "json") {
		escape = jsonEscape
	} else if strings.HasPrefix(media, "text/plain") {
		escape = strings.Clone
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, fill(t.Body, escape))
	return status
}

func jsonEscape(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted[1 : len(quoted)-1])
}
