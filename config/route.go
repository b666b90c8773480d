package config

import (
	"strings"
	"time"
)

// Route describes one kind of post, and how to read the backend's replies to it.
type Route struct {
	Name     string    `json:"name" doc:"Part of each key's scope. Routes merge with a preset's by name."`
	Match    []Match   `json:"match" doc:"METHOD /path/{param}, with any query values that are required."`
	Where    Condition `json:"where,omitzero" doc:"Further tests of the request. One that fails them passes through."`
	Room     Selector  `json:"room" doc:"Where a post names its room. Order holds within a room."`
	Key      Selector  `json:"key" doc:"The idempotency key."`
	KeyReuse string    `json:"key_reuse" enum:"reject,replay" doc:"What a known key with other content gets: 422, or the first post's reply."`
	CSRF     Selector  `json:"csrf,omitzero" doc:"Fields that may change between repeats of one post."`
	Strip    Selector  `json:"strip,omitzero" doc:"Fields that are removed before a post is forwarded."`

	EventID    Selector    `json:"event_id,omitzero" doc:"The message's id in the backend's reply."`
	ReplyRoom  Selector    `json:"reply_room,omitzero" doc:"The room in the backend's reply, which fan-out prefers."`
	Success    []Test      `json:"success" doc:"Replies that mean stored. Default: any 2xx."`
	Duplicate  []Test      `json:"duplicate,omitzero" doc:"Replies that mean stored already."`
	NotTaken   []Test      `json:"not_taken" doc:"Replies that mean certainly not stored, try again. Default: 408, 425, 429 and 503."`
	Unsure     []Test      `json:"unsure,omitzero" doc:"Replies below 500 that do not prove that nothing was stored."`
	RetryDelay *RetryDelay `json:"retry_delay,omitzero" doc:"Where the backend says how long to wait. Retry-After is always read."`

	BackendDedupe *Dedupe `json:"backend_dedupe,omitzero" doc:"Only if it holds across restarts and concurrent repeats."`
	Lookup        *Lookup `json:"lookup,omitzero" doc:"How to find an unsure post in the room's history."`
	WhenUnsure    string  `json:"when_unsure" enum:"report,resend" doc:"What becomes of a post that may or may not have been stored."`

	Pending   *Template            `json:"pending,omitzero" doc:"The reply to a post that is still queued. Default: 202 and a receipt."`
	Delivered *Template            `json:"delivered,omitzero" doc:"The reply to a post that was delivered without a success to relay, as after a lookup. Default: 200 and a receipt."`
	Errors    map[string]*Template `json:"errors,omitzero" doc:"Postern's errors in the backend's shape, by status or default."`
}

// Template returns the path template that a request fits, which unlike its path is safe to show.
func (r *Route) Template(method, target string) string {
	path, query, _ := strings.Cut(target, "?")
	for _, m := range r.Match {
		if _, ok := m.Matches(method, path, query); ok {
			return m.Path
		}
	}
	return r.Match[0].Path
}

// Lingers reports whether a caller whose post is still queued is shown an error.
func (r *Route) Lingers() bool { return r.Pending != nil && r.Pending.Status >= 400 }

// Resends reports whether the operator prefers a double to an unknown.
func (r *Route) Resends() bool { return r.WhenUnsure == "resend" }

// Replays reports whether a known key with other content counts as a repeat.
func (r *Route) Replays() bool { return r.KeyReuse == "replay" }

func (r *Route) setDefaults() {
	r.Key = Selector{{Header, "Idempotency-Key"}}
	r.KeyReuse = "reject"
	r.Success = []Test{{}}
	r.NotTaken = []Test{{Status: []int{408, 425, 429, 503}}}
}

// Test recognises a kind of reply.
type Test struct {
	Status []int     `json:"status,omitzero" doc:"Default: any 2xx for success, and any status otherwise."`
	Where  Condition `json:"where,omitzero"`
}

// Condition holds when each field matches its regular expression. An absent field is empty.
type Condition map[Field]*Regexp

// RetryDelay finds the pause that the backend asks for.
type RetryDelay struct {
	From Selector `json:"from"`
	Unit string   `json:"unit" enum:"s,ms,unix_s,unix_ms" doc:"A length of time, or a moment."`
}

// Until turns the number that From selected into the moment at which the pause ends.
func (d *RetryDelay) Until(n float64, now time.Time) time.Time {
	if d.Unit == "s" || d.Unit == "unix_s" {
		n *= 1000
	}
	if d.Unit == "s" || d.Unit == "ms" {
		n += float64(now.UnixMilli())
	}
	return time.UnixMilli(int64(min(max(n, 0), 1<<52)) + 1)
}

// Dedupe is the operator's word that the backend stores one message for each key.
type Dedupe struct {
	Key         Selector `json:"key" doc:"Where the backend reads the key. Postern fills it in if the client did not."`
	Window      Duration `json:"window" doc:"How long the backend remembers a key."`
	NeedsDevice bool     `json:"needs_device,omitzero" doc:"It holds only for a caller who has an identity.device."`
}

// Covers reports whether the word holds for a caller with this device, which may be none.
func (d *Dedupe) Covers(device string) bool { return d != nil && (!d.NeedsDevice || device != "") }

// Lookup finds a post in a room's history: by Key, or else by Content.
type Lookup struct {
	Request     Request  `json:"request" doc:"Reads recent history under the sender's credentials. May use {room}, {user} and {key}."`
	Items       Selector `json:"items" doc:"The list of messages in the reply, or the one message. May use {room}."`
	Order       string   `json:"order" enum:"newest_first,oldest_first,any" doc:"How that list is sorted."`
	EventID     Selector `json:"event_id" doc:"A message's id."`
	Sender      Selector `json:"sender" doc:"A message's sender."`
	Key         Selector `json:"key,omitzero" doc:"Where a message shows its key or marker."`
	Marker      Selector `json:"marker,omitzero" doc:"Where Postern puts a marker in each post, for a backend that shows no key."`
	Content     *Content `json:"content,omitzero" doc:"For a backend that shows neither."`
	AbsentAfter Duration `json:"absent_after,omitzero" doc:"Your word that the backend never stores a post later than this. Needs page_size."`
	PageSize    int      `json:"page_size,omitzero" doc:"A list this long may leave out older messages."`
}

func (l *Lookup) setDefaults() { l.Order = "newest_first" }

// Content names the text of a message, going in and coming out.
type Content struct {
	Sent  Selector `json:"sent" doc:"In the post."`
	Shown Selector `json:"shown" doc:"In the history."`
}

// Template is a reply of Postern's own in the backend's shape. Its body may use {code},
// {detail}, {status}, {id}, {state}, {room}, {key}, {event_id}, {retry_after} and {retry_after_ms}.
type Template struct {
	Status  int               `json:"status" doc:"Default: the status that Postern would send."`
	Headers map[string]string `json:"headers" doc:"Content-Type defaults to application/json."`
	Body    string            `json:"body"`
}
