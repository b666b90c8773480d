package outbox

import (
	"net/http"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
)

// lateLookups is how long after a post has ended as unknown Postern goes on looking for it.
const lateLookups = time.Hour

// policy is the rules for one post at one moment. It changes only the Post that it is given.
type policy struct {
	*config.Delivery
	route *config.Route
	now   store.Millis
}

// move is what a queued post needs next.
type move int

const (
	moveEnd    move = iota // its State says how
	moveSend               // once NotBefore has passed
	moveLookup             // likewise
)

// next returns the post's next move, and ends the post if there is none.
func (r policy) next(p *Post) move {
	if p.State.Ended() || r.lapse(p) {
		return moveEnd
	}
	hopeful := !p.Rejected && p.Faults < r.MaxAttempts
	switch {
	case hopeful && (p.Doubt == 0 || r.deduplicated(p)):
		return moveSend
	case p.Doubt != 0 && r.route.Lookup != nil && !p.Looked:
		return moveLookup
	case hopeful && r.route.Resends():
		return moveSend
	}
	r.abandon(p, ReasonUnconfirmed)
	return moveEnd
}

// deduplicated reports whether the backend would still know the post again, allowing time for it to get there.
func (r policy) deduplicated(p *Post) bool {
	dedupe := r.route.BackendDedupe
	return p.Dedupes && dedupe != nil && r.now.Sub(p.Unsure) < dedupe.Window.Duration-min(dedupe.Window.Duration/10, r.Timeout.Duration)
}

// rescues reports whether a repeat may queue an unknown post again: one that was safe to resend, and still is,
// but met a 401, where the repeat has other credentials.
func (r policy) rescues(known, repeat *Post) bool {
	return known.State == Unknown && known.Last().Status == http.StatusUnauthorized && !known.Dismissed &&
		string(known.Credentials) != string(repeat.Credentials) && r.deduplicated(known)
}

// lapse ends a queued post that has waited too long, and reports whether it did.
func (r policy) lapse(p *Post) bool {
	switch {
	case r.now.Sub(p.Queued) >= r.ExpireAfter.Duration:
		r.abandon(p, ReasonExpired)
	case p.Linger != 0 && r.now >= p.Linger && p.endsAtLinger():
		r.abandon(p, ReasonWithdrawn)
	}
	return p.State.Ended()
}

// endsAtLinger reports whether the post ends once its Linger has passed. An unsure post with a key stays,
// since a repeat can still join it. Without one, a repeat would double it.
func (p *Post) endsAtLinger() bool { return p.Unsure == 0 || p.Key == "" }

// abandon ends a post that is not known to be delivered. Failed means certainly not stored.
func (r policy) abandon(p *Post, reason Reason) {
	p.State, p.Reason, p.Ended = Failed, reason, r.now
	if p.Unsure == 0 {
		return
	}
	p.State = Unknown
	// Later on, the same text from the same sender could be another post.
	if l := r.route.Lookup; l != nil && l.Content == nil {
		p.LookAt = r.now.Add(r.Backoff.Min)
	}
}

func (r policy) deliver(p *Post, eventID string) {
	p.State, p.Reason, p.EventID, p.Ended, p.Dismissed = Delivered, "", eventID, r.now, false
}

// doubt notes that the backend may have stored the post at any time since from.
func (r policy) doubt(p *Post, from store.Millis) {
	if p.Unsure == 0 {
		p.Unsure = from
	}
	p.Doubt, p.Looked, p.Blind = r.now, false, 0
}

// backOff pauses the post until the backend's chosen time, or else for a doubling while.
// In an outage the probe sets the pace instead.
func (r policy) backOff(p *Post, retryAt time.Time, outage bool) {
	p.NotBefore = 0
	if !outage {
		p.Setbacks++
		p.NotBefore = r.now.Add(r.Backoff.After(p.Setbacks))
	}
	if !retryAt.IsZero() {
		p.NotBefore = min(max(store.At(retryAt), r.now.Add(min(r.Backoff.Min, 100*time.Millisecond))), r.now.Add(r.ExpireAfter.Duration))
	}
}

// orphaned notes that a replica stopped while it had the post marked.
func (r policy) orphaned(p *Post, marked store.Millis) {
	if p.State == Queued {
		p.Attempts++
		p.record(Attempt{At: marked, Outcome: backend.Unsure, Status: StatusOrphaned})
		r.doubt(p, marked)
	}
}

// attempt is one try, and what is known of its circumstances.
type attempt struct {
	backend.Result
	began       store.Millis
	took        time.Duration
	outage      bool
	credentials []byte // the hash of those that it was sent with
}

func (r policy) attempted(p *Post, a *attempt) {
	entry := Attempt{At: a.began, TookMS: a.took.Milliseconds(), Outcome: a.Outcome, Status: a.Status()}
	if a.Reply == nil && a.Outcome == backend.Unsure {
		entry.Status = StatusReset
		if a.TimedOut {
			entry.Status = StatusTimeout
		}
	}
	p.record(entry)
	if entry.Status != StatusNoConnection {
		p.Attempts++
	}
	unauthorized := a.Status() == http.StatusUnauthorized
	switch {
	case a.Outcome == backend.Delivered:
		r.deliver(p, a.Plain.Get(r.route.EventID))
	case a.Outcome == backend.NotTaken:
		r.backOff(p, a.RetryAt, a.outage)
		return
	case a.Outcome == backend.Unsure:
		r.doubt(p, a.began)
		r.backOff(p, a.RetryAt, a.outage)
		if !a.outage {
			p.Faults++
		}
	case unauthorized && string(a.credentials) != string(p.Credentials): // a repeat has brought newer ones
		p.NotBefore = 0
		return
	case p.Unsure != 0:
		p.Rejected, p.NotBefore = true, 0
	case unauthorized:
		r.abandon(p, ReasonUnauthorized)
	default:
		r.abandon(p, ReasonRefused)
	}
	p.Reply, p.answer, p.plain = nil, a.Reply, a.Plain
}

// search is one lookup.
type search struct {
	backend.Finding
	began   store.Millis
	err     error
	refused bool // asking again is no use
	outage  bool
	retryAt time.Time
}

func (r policy) searched(p *Post, s *search) {
	certainAt := p.Doubt.Add(r.route.Lookup.AbsentAfter.Duration)
	switch {
	case s.Found:
		r.deliver(p, s.EventID)
		p.Reply, p.answer, p.plain = nil, nil, nil
	case s.err != nil:
		r.backOff(p, s.retryAt, s.outage)
		if !s.outage {
			p.Blind++
		}
		p.Looked = s.refused || p.Blind >= r.MaxAttempts
	case !s.Absent || certainAt == p.Doubt:
		p.Looked = true
	case s.began < certainAt:
		p.NotBefore = certainAt
	default:
		p.Doubt, p.NotBefore = 0, 0
	}
}

// again readies a post that has ended badly for another go. If it was unsure, it stays so.
func (r policy) again(p *Post) {
	p.Progress = Progress{Queued: r.now, Size: p.Size, Unverified: p.Unverified, Dedupes: p.Dedupes, Unsure: p.Unsure}
	p.State, p.Reason, p.Ended, p.Reply, p.Dismissed = Queued, "", 0, nil, false
}
