package load

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"
	"sync"
	"time"
)

// patience is how long anything may go without progress before the run fails.
const patience = 30 * time.Second

const textStart, textEnd = `{"text":"`, `"}`

var seed = maphash.MakeSeed()

// Run is a plan and the backend's ledger of it.
type Run struct {
	Plan

	backend *Backend
	padding []byte

	mu      sync.Mutex
	rooms   []room
	entries []entry // by lane and then number
	highest []int   // the highest number stored in each lane
	audit   Audit
}

type room struct {
	roster []byte
	events []int64 // in the order in which they were stored
}

type entry struct {
	event int64 // 0 until it is stored
	key   uint64
}

// Audit compares what a backend or an inbox holds with what was sent.
type Audit struct {
	Lost, Doubled, Reordered, Damaged int

	Resent int       // repeats that the backend knew by their key, which is no fault
	Last   time.Time // when the last post was stored
}

// Err describes the faults, if there are any.
func (a Audit) Err() error {
	if a.Lost+a.Doubled+a.Reordered+a.Damaged == 0 {
		return nil
	}
	return fmt.Errorf("audit: %d lost, %d doubled, %d reordered, %d damaged", a.Lost, a.Doubled, a.Reordered, a.Damaged)
}

// Expect creates a plan's rooms.
func (b *Backend) Expect(p Plan) *Run {
	p = p.withDefaults()
	r := &Run{
		Plan: p, backend: b, padding: bytes.Repeat([]byte("x"), p.Size), audit: Audit{Lost: p.Total()},
		rooms: make([]room, p.Rooms), entries: make([]entry, p.Total()), highest: make([]int, p.Lanes()),
	}
	for i := range r.rooms {
		var items []string
		for _, user := range r.members(i) {
			items = append(items, `{"id":"`+user+`"}`)
		}
		r.rooms[i].roster = []byte(`{"members":[` + strings.Join(items, ",") + `]}`)
	}
	b.runs.Store(p.Name, r)
	return r
}

func (r *Run) members(room int) (users []string) {
	if r.Members != nil {
		for _, number := range r.Members(room) {
			users = append(users, r.User(number))
		}
	}
	return users
}

// appendBody appends {"text":"LANE NUMBER xxx…"}, padded to the plan's size.
func (r *Run) appendBody(body []byte, lane, number int) []byte {
	body = append(strconv.AppendInt(append(body, textStart...), int64(lane), 10), ' ')
	body = append(strconv.AppendInt(body, int64(number), 10), ' ')
	return append(append(body, r.padding[len(body)+len(textEnd):]...), textEnd...)
}

// parseBody undoes appendBody, and reports whether the body is whole.
func (r *Run) parseBody(body []byte) (lane, number int, ok bool) {
	first, rest, _ := bytes.Cut(bytes.TrimPrefix(body, []byte(textStart)), []byte(" "))
	second, rest, _ := bytes.Cut(rest, []byte(" "))
	l, errLane := strconv.ParseUint(string(first), 10, 31)
	n, errNumber := strconv.ParseUint(string(second), 10, 31)
	return int(l), int(n), errLane == nil && errNumber == nil && int(l) < r.Lanes() && int(n) < r.Posts &&
		len(body) == r.Size && bytes.HasPrefix(r.padding, bytes.TrimSuffix(rest, []byte(textEnd)))
}

// store enters a post in the ledger, unless it is not one that the plan has for this room and user.
func (r *Run) store(room int, user string, key, body []byte) (event int64, ok bool) {
	lane, number, ok := r.parseBody(body)
	ok = ok && lane%r.Rooms == room && r.User(lane%r.Senders) == user
	hash := maphash.Bytes(seed, key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !ok {
		r.audit.Damaged++
		return 0, false
	}
	e := &r.entries[lane*r.Posts+number]
	switch {
	case e.event != 0 && e.key == hash && len(key) > 0:
		r.audit.Resent++
		return e.event, true
	case e.event != 0:
		r.audit.Doubled++
	case number < r.highest[lane]:
		r.audit.Reordered++
		r.audit.Lost--
	default:
		r.highest[lane] = number
		r.audit.Lost--
	}
	*e, r.audit.Last = entry{r.backend.events.Add(1), hash}, time.Now()
	r.rooms[room].events = append(r.rooms[room].events, e.event)
	return e.event, true
}

// Audit returns the state of the ledger. Posts that are still on their way count as lost.
func (r *Run) Audit() Audit {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.audit
}

// Await returns the audit once the backend has every post, or has had none for a long time.
func (r *Run) Await() Audit {
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		if a := r.Audit(); a.Lost == 0 || min(time.Since(start), time.Since(a.Last)) > patience {
			return a
		}
	}
}
