package admin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/outbox"
)

// listNames names the lists of posts, in the order of outbox.Trouble.
var listNames = []string{"queued", "stuck", "failed", "unknown", "fanout"}

// Post is a post as the operator sees it: never its text, its credentials, or the body of a reply.
type Post struct {
	ID      string        `json:"id"`
	Room    string        `json:"room"`
	Sender  string        `json:"sender"`
	Route   string        `json:"route"`
	Key     string        `json:"key,omitempty"`
	State   outbox.State  `json:"state"`
	Reason  outbox.Reason `json:"reason,omitempty"`
	EventID string        `json:"event_id,omitempty"`
	// Cause says in a sentence why it stands as it does.
	Cause string `json:"cause"`
	// List is the narrowest list that it is on, if any.
	List string `json:"list,omitempty"`
	// Actions are those that make sense now. MayDouble means that Retry could make it appear twice.
	Actions   []Action `json:"actions"`
	MayDouble bool     `json:"may_double,omitempty"`
	// Waiting is how many other posts its room has in line, if it is stuck.
	Waiting       int64     `json:"waiting,omitempty"`
	Attempts      int       `json:"attempts"`
	AcceptedAt    time.Time `json:"accepted_at"`
	NextAttemptAt time.Time `json:"next_attempt_at,omitzero"`
	EndedAt       time.Time `json:"ended_at,omitzero"`
}

func viewOf(p *outbox.Post) Post {
	view := Post{
		ID: p.ID, Room: p.Room, Sender: p.Sender, Route: p.Route, Key: p.Key, State: p.Status(), Reason: p.Reason, EventID: p.EventID,
		Cause: causeOf(p), Actions: actionsOn(p), MayDouble: p.State == outbox.Unknown,
		Attempts: p.Attempts, AcceptedAt: p.Accepted.Time(), EndedAt: timeOf(p.Ended),
	}
	if p.Trouble() != 0 || p.State == outbox.Queued {
		view.List = listNames[p.Trouble()]
	}
	if p.NotBefore > store.Now() {
		view.NextAttemptAt = p.NotBefore.Time()
	}
	return view
}

func timeOf(at store.Millis) time.Time {
	if at == 0 {
		return time.Time{}
	}
	return at.Time()
}

func actionsOn(p *outbox.Post) []Action {
	troubled, endedBadly := p.Trouble() != 0, p.State == outbox.Failed || p.State == outbox.Unknown
	offered := map[Action]bool{
		Retry:         p.Retriable() && (troubled || endedBadly),
		MarkDelivered: endedBadly || p.State == outbox.Queued && p.Unsure != 0,
		Discard:       troubled || p.State == outbox.Queued,
	}
	return slices.DeleteFunc([]Action{Retry, MarkDelivered, Discard}, func(a Action) bool { return !offered[a] })
}

var endings = map[outbox.Reason]string{
	outbox.ReasonRefused:      "Refused",
	outbox.ReasonUnauthorized: "Its credentials were refused",
	outbox.ReasonExpired:      "Waited longer than delivery.expire_after",
	outbox.ReasonWithdrawn:    "Withdrawn by its sender, or because they stopped repeating it",
	outbox.ReasonDiscarded:    "Discarded by an operator",
	outbox.ReasonUnconfirmed:  "Never confirmed",
}

func causeOf(p *outbox.Post) string {
	tried := len(p.History) > 0
	switch {
	case len(p.Unlisted) > 0:
		return "Delivered, but its room's members could not be listed, so nobody got a row."
	case p.State == outbox.Delivered && p.Last().Outcome != backend.Delivered:
		return "Found in the room's history, or marked as delivered by an operator."
	case p.State == outbox.Delivered:
		return "The backend has stored it."
	case p.State == outbox.Queued && !tried:
		return "In line, with no attempt on record yet."
	}
	cause := "Still trying"
	if p.State.Ended() {
		cause = endings[p.Reason]
	}
	if byBackend := p.Reason != outbox.ReasonWithdrawn && p.Reason != outbox.ReasonDiscarded; tried && byBackend {
		cause += ": " + resultOf(p.Last())
	}
	cause += "."
	if p.Unsure != 0 {
		cause += " The backend may have stored it."
	}
	if p.Blocks() {
		cause += " It blocks its room."
	}
	return cause
}

var silences = map[int]string{
	outbox.StatusNoConnection: "no connection could be made",
	outbox.StatusReset:        "the connection broke before a reply",
	outbox.StatusTimeout:      "no reply came within delivery.timeout",
	outbox.StatusOrphaned:     "its replica stopped in mid-attempt",
	outbox.StatusRestored:     "it was restored from a backup",
	outbox.StatusUnreadable:   "its secret or its route is missing from the configuration",
}

func resultOf(a outbox.Attempt) string {
	if silence, ok := silences[a.Status]; ok {
		return silence
	}
	return strings.TrimSpace(fmt.Sprintf("the backend answered %d %s", a.Status, http.StatusText(a.Status)))
}
