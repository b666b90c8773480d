package chat

import (
	"context"
	"fmt"
	"maps"
	"strconv"
)

// A Message is one entry of the ledger.
type Message struct {
	ID      string // "m1", "m2", … in the order of storing, over all rooms
	Room    string
	User    string
	Key     string // the Idempotency-Key header, if any
	Text    string
	Fields  map[string]any // whatever else was posted
	Deleted bool           // hidden from the API, but still in the ledger
}

func (m *Message) object() object {
	o := object{}
	maps.Copy(o, m.Fields)
	o["id"], o["user"], o["key"], o["text"] = m.ID, m.User, m.Key, m.Text
	return o
}

type dedupeKey struct{ room, user, key string }

// ledger is guarded by the Server's mutex.
type ledger struct {
	rooms map[string][]*Message
	byID  map[string]*Message
	byKey map[dedupeKey]string
	grown chan struct{} // closed and replaced with each message
}

func newLedger() ledger {
	return ledger{
		rooms: map[string][]*Message{},
		byID:  map[string]*Message{},
		byKey: map[dedupeKey]string{},
		grown: make(chan struct{}),
	}
}

// store enters m in the ledger, unless it is a deduplicated repeat, and returns its id.
func (s *Server) store(m Message) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := &s.ledger
	m.ID = "m" + strconv.Itoa(len(l.byID)+1)
	if s.options.Dedupe && m.Key != "" {
		key := dedupeKey{m.Room, m.User, m.Key}
		if id, seen := l.byKey[key]; seen {
			return id
		}
		l.byKey[key] = m.ID
	}
	l.byID[m.ID] = &m
	l.rooms[m.Room] = append(l.rooms[m.Room], &m)
	close(l.grown)
	l.grown = make(chan struct{})
	return m.ID
}

func (s *Server) find(room, id string) (Message, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.ledger.byID[id]
	if m == nil || m.Room != room || m.Deleted {
		return Message{}, false
	}
	return *m, true
}

// Messages is all that was ever stored in a room, oldest first.
func (s *Server) Messages(room string) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	messages := make([]Message, len(s.ledger.rooms[room]))
	for i, m := range s.ledger.rooms[room] {
		messages[i] = *m
	}
	return messages
}

// Texts is the text of each of [Server.Messages].
func (s *Server) Texts(room string) []string {
	var texts []string
	for _, m := range s.Messages(room) {
		texts = append(texts, m.Text)
	}
	return texts
}

// Stored counts the messages of all rooms.
func (s *Server) Stored() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.ledger.byID)
}

// Await returns once a room holds at least n messages.
func (s *Server) Await(ctx context.Context, room string, n int) error {
	for {
		s.mu.Lock()
		have, grown := len(s.ledger.rooms[room]), s.ledger.grown
		s.mu.Unlock()
		if have >= n {
			return nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return fmt.Errorf("room %q holds %d of %d messages: %w", room, have, n, ctx.Err())
		}
	}
}
