package outbox

import (
	"slices"

	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/backend"
)

// model is what the outbox should do, with no store, clock or concurrency.
type model struct {
	dedupes, blocks, stepsAside bool

	posts map[string]*modelPost
	rooms map[string]*modelRoom
}

const modelSenderQueue = 4

type modelPost struct {
	id, room, sender string
	state            State
	attempts         int
	unsure           bool
	waiting          bool // out a backoff
	erased           bool // its request is gone
}

type modelRoom struct {
	line     []*modelPost
	holder   string // the token under which the head is marked
	orphaned bool   // an earlier holder had marked it
	endings  []ending
}

type ending struct {
	kind   inbox.Kind
	sender string
}

func (m *model) inLine(p *modelPost) bool { return slices.Contains(m.rooms[p.room].line, p) }

func (m *model) marked(p *modelPost) bool {
	r := m.rooms[p.room]
	return r.holder != "" && r.line[0] == p
}

func (r *modelRoom) movable() bool { return len(r.line) > 0 && r.line[0].state == Queued }

// queue puts a post back to work: at the tail, unless it blocks its room.
func (m *model) queue(p *modelPost) error {
	if !m.inLine(p) {
		load := 0
		for _, other := range m.posts {
			if other.sender == p.sender && m.inLine(other) {
				load++
			}
		}
		if load == modelSenderQueue {
			return ErrSenderFull
		}
		m.rooms[p.room].line = append(m.rooms[p.room].line, p)
	}
	m.posts[p.id], p.state, p.waiting, p.erased = p, Queued, false, false
	return nil
}

func (m *model) end(p *modelPost, state State) {
	if state == Failed && p.unsure {
		state = Unknown
	}
	kind := map[State]inbox.Kind{Delivered: inbox.Message, Failed: inbox.Failed, Unknown: inbox.Unknown}[state]
	p.state, m.rooms[p.room].endings = state, append(m.rooms[p.room].endings, ending{kind, p.sender})
}

func (m *model) leave(p *modelPost) {
	m.rooms[p.room].line = slices.DeleteFunc(m.rooms[p.room].line, func(other *modelPost) bool { return other == p })
}

func (m *model) accept(id, room, sender string) error {
	switch p := m.posts[id]; {
	case p == nil:
		return m.queue(&modelPost{id: id, room: room, sender: sender})
	case p.state == Failed:
		return m.queue(p)
	}
	return nil
}

func (m *model) resend(p *modelPost) error {
	switch {
	case p.state == Delivered:
		return ErrDelivered
	case p.state == Queued:
		return nil
	case p.erased:
		return ErrErased
	}
	return m.queue(p)
}

func (m *model) withdraw(p *modelPost) error {
	blocking := m.inLine(p) && p.state.Ended()
	switch {
	case p.state != Delivered && p.unsure && !blocking:
		return ErrUnsure
	case p.state == Failed && !blocking:
		return nil
	}
	return m.discard(p)
}

func (m *model) discard(p *modelPost) error {
	switch {
	case p.state == Delivered:
		return ErrDelivered
	case m.marked(p):
		return ErrInFlight
	case p.state == Queued:
		m.end(p, Failed)
	}
	p.erased = p.state == Failed
	m.leave(p)
	return nil
}

func (m *model) markDelivered(p *modelPost) error {
	if m.marked(p) {
		return ErrInFlight
	}
	if p.state != Delivered {
		m.end(p, Delivered)
		m.leave(p)
	}
	return nil
}

// settle takes in the holder's attempt, or with "" that it made none, and reports whether the head left the line.
func (m *model) settle(r *modelRoom, outcome backend.Outcome) (left bool) {
	p := r.line[0]
	if outcome != "" {
		p.waiting = outcome == backend.NotTaken || outcome == backend.Unsure
	}
	if r.orphaned {
		outcome = backend.Unsure
	}
	if outcome != "" {
		p.attempts++
	}
	p.unsure = p.unsure || outcome == backend.Unsure
	r.holder, r.orphaned = "", false
	switch {
	case outcome == backend.Delivered:
		m.end(p, Delivered)
	case outcome == backend.Refused, outcome == backend.Unsure && !m.dedupes:
		m.end(p, Failed)
	case p.waiting && m.stepsAside:
		others := func(other *modelPost) bool { return other.sender != p.sender }
		theirs := slices.DeleteFunc(slices.Clone(r.line), others)
		r.line = append(slices.DeleteFunc(r.line, func(other *modelPost) bool { return !others(other) }), theirs...)
	}
	if left = p.state == Delivered || p.state.Ended() && !m.blocks; left {
		m.leave(p)
	}
	return left
}
