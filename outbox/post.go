package outbox

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	mathrand "math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
)

// State is where a post stands.
type State string

// The states. Sending is never stored: it is Queued with a mark.
const (
	Queued    State = "queued"
	Sending   State = "sending"
	Delivered State = "delivered"
	Failed    State = "failed"
	Unknown   State = "unknown"
)

// Ended reports whether the post has stopped moving by itself.
func (s State) Ended() bool { return s == Delivered || s == Failed || s == Unknown }

// Reason says why a post ended badly.
type Reason string

// The reasons.
const (
	ReasonRefused      Reason = "refused"      // by the backend
	ReasonUnauthorized Reason = "unauthorized" // with a 401: a repeat with new credentials may succeed
	ReasonExpired      Reason = "expired"
	ReasonWithdrawn    Reason = "withdrawn" // by its sender, or because they were shown only errors
	ReasonDiscarded    Reason = "discarded" // by the operator
	ReasonUnconfirmed  Reason = "unconfirmed"
)

// Post is the record of one key. It holds no readable text or credential.
type Post struct {
	ID          string           `cbor:"-"`
	Room        string           `cbor:"1,keyasint"`
	Sender      string           `cbor:"2,keyasint"`
	Route       string           `cbor:"3,keyasint"`
	Key         string           `cbor:"4,keyasint,omitempty"`
	State       State            `cbor:"5,keyasint"`
	Reason      Reason           `cbor:"6,keyasint,omitempty"`
	EventID     string           `cbor:"7,keyasint,omitempty"`
	Accepted    store.Millis     `cbor:"8,keyasint"`
	Ended       store.Millis     `cbor:"9,keyasint,omitempty"`
	Attempts    int              `cbor:"10,keyasint,omitempty"` // those that may have reached the backend
	History     []Attempt        `cbor:"11,keyasint,omitempty"` // the latest few
	Trace       telemetry.Parent `cbor:"12,keyasint,omitempty"`
	Fingerprint []byte           `cbor:"13,keyasint,omitempty"` // a keyed hash of the content
	Credentials []byte           `cbor:"14,keyasint,omitempty"` // and of the credentials that it is sent with
	Reply       []byte           `cbor:"15,keyasint,omitempty"` // the backend's last, sealed
	// Unlisted is the encoded inbox.Event of a fan-out that failed, until the operator deals with it.
	Unlisted  []byte `cbor:"16,keyasint,omitempty"`
	Dismissed bool   `cbor:"17,keyasint,omitempty"` // it ended badly, and the operator need not see it again

	Progress

	revision string
	inLine   bool // in its room's stream: queued, or ended and blocking the room
	marked   bool
	request  []byte           // sealed, if it was loaded
	answer   *backend.Message // Reply, if this replica received it
	plain    *backend.Message // answer, decoded

	// What an edit can ask of update.
	privileged bool // queue it whatever the limits
	relist     bool // queue its Unlisted event again
	erased     bool // make no row for its end
}

// Progress is what the retry policy remembers. Delivery clears it.
type Progress struct {
	Queued     store.Millis `cbor:"20,keyasint,omitempty"` // when it joined the line; a retry joins again
	Size       int          `cbor:"21,keyasint,omitempty"` // what its sender is charged
	Unverified bool         `cbor:"22,keyasint,omitempty"` // its credentials came from a stale identity
	Dedupes    bool         `cbor:"23,keyasint,omitempty"` // the backend deduplicates it
	// Linger is when it is withdrawn, if its sender has seen only errors.
	Linger    store.Millis `cbor:"24,keyasint,omitempty"`
	Watchers  []string     `cbor:"25,keyasint,omitempty"` // replicas on which a caller waits
	NotBefore store.Millis `cbor:"26,keyasint,omitempty"`
	Setbacks  int          `cbor:"27,keyasint,omitempty"` // outside an outage; they set the backoff
	Faults    int          `cbor:"28,keyasint,omitempty"` // those that count against max_attempts
	Rejected  bool         `cbor:"29,keyasint,omitempty"` // refused while unsure, so sending again is no use

	Unsure store.Millis `cbor:"30,keyasint,omitempty"` // the start of its first unsure attempt
	// Doubt is the end of its last one, or zero once it is known not to have been stored.
	Doubt    store.Millis `cbor:"31,keyasint,omitempty"`
	Looked   bool         `cbor:"32,keyasint,omitempty"` // a lookup since then settled nothing
	Blind    int          `cbor:"33,keyasint,omitempty"` // lookups since then that failed
	After    string       `cbor:"34,keyasint,omitempty"` // the room's last known event before it
	Anchored bool         `cbor:"35,keyasint,omitempty"` // After has been set, if only to nothing
	LookAt   store.Millis `cbor:"36,keyasint,omitempty"` // the next late lookup
}

// Attempt is one entry in a post's history.
type Attempt struct {
	_       struct{} `cbor:",toarray"`
	At      store.Millis
	TookMS  int64
	Outcome backend.Outcome
	Status  int // the reply's, or one of the constants below
}

// What an Attempt's Status is when there was no reply.
const (
	StatusNoConnection = 0
	StatusReset        = -1
	StatusTimeout      = -2
	StatusOrphaned     = -3 // its replica stopped
	StatusRestored     = -4 // it came from a backup
	StatusUnreadable   = -5 // its secret or its route is missing, so it was not tried
)

const maxHistory = 10

func (p *Post) record(a Attempt) {
	p.History = append(slices.Clip(p.History[max(len(p.History)-maxHistory+1, 0):]), a) // a copy of p may share the slice
}

// Last returns the latest attempt, or the zero one.
func (p *Post) Last() Attempt {
	if len(p.History) == 0 {
		return Attempt{}
	}
	return p.History[len(p.History)-1]
}

// Status returns the state as callers see it.
func (p *Post) Status() State {
	if p.State == Queued && p.marked {
		return Sending
	}
	return p.State
}

// Blocks reports whether the post has ended badly and holds up its room.
func (p *Post) Blocks() bool { return p.inLine && p.State.Ended() }

// Receipt is what a sender is told of a post.
type Receipt struct {
	ID         string    `json:"id"`
	Room       string    `json:"room"`
	Key        string    `json:"key"`
	State      State     `json:"state"`
	Attempts   int       `json:"attempts"`
	AcceptedAt time.Time `json:"accepted_at"`
	EventID    string    `json:"event_id,omitempty"`
	Reason     Reason    `json:"reason,omitempty"`
}

// Receipt returns the post's receipt.
func (p *Post) Receipt() *Receipt {
	return &Receipt{p.ID, p.Room, p.Key, p.Status(), p.Attempts, p.Accepted.Time(), p.EventID, p.Reason}
}

// ID returns the id of a key's post: the room's shard, and a hash of the key and its scope.
// Without a key it is random. It uses no secret, so it outlives a rotation.
func ID(user, device, route, room, key string) string {
	if key == "" {
		key = rand.Text()
	}
	sum := sha256.Sum256(store.Join(user, device, route, room, key))
	return strconv.FormatInt(int64(store.ShardOf(room)), 16) + base64.RawURLEncoding.EncodeToString(sum[:15])
}

var idSyntax = regexp.MustCompile(`^[0-9a-f][\w-]{20}$`)

func shardOfID(id string) (store.Shard, bool) {
	if !idSyntax.MatchString(id) {
		return 0, false
	}
	shard, _ := strconv.ParseInt(id[:1], 16, 0)
	return store.Shard(shard), true
}

// A stored record is a random revision, and then the Post.
const revisionSize = 8

// encode gives the post a new revision, and returns its stored form.
func (p *Post) encode() string {
	p.revision = string(binary.BigEndian.AppendUint64(nil, mathrand.Uint64()))
	return p.revision + store.Arg(store.Encode(p))
}

func decodePost(id, stored string) (*Post, error) {
	if len(stored) < revisionSize {
		return nil, ErrNotFound
	}
	p := &Post{ID: id, revision: stored[:revisionSize]}
	return p, store.Decode([]byte(stored[revisionSize:]), p)
}

func requestBinding(id string) string { return "request " + id }
func replyBinding(id string) string   { return "reply " + id }

// Answer returns the backend's last reply to a post, or nil. Do not change it.
func (o *Outbox) Answer(p *Post) *backend.Message {
	if p.answer != nil {
		return p.answer
	}
	var reply backend.Message
	if o.store.OpenRecord(p.Reply, replyBinding(p.ID), &reply) != nil {
		return nil
	}
	return &reply
}

func (o *Outbox) openRequest(p *Post) (*backend.Message, error) {
	var request backend.Message
	return &request, o.store.OpenRecord(p.request, requestBinding(p.ID), &request)
}
