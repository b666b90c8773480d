package demo

import (
	"encoding/json"

	"github.com/postern/postern/internal/chat"
)

// shownEntries bounds the list on the page. The tallies cover every message.
const shownEntries = 100

// A ledger is what the backend stored, with its faults marked.
type ledger struct {
	Entries []entry `json:"entries"`
	Postern tally   `json:"postern"`
	Direct  tally   `json:"direct"`
}

type entry struct {
	N          int    `json:"n"` // from 1, in the order of storing
	User       string `json:"user"`
	Text       string `json:"text"`
	Direct     bool   `json:"direct"` // it went around Postern
	DoubleOf   int    `json:"double_of,omitempty"`
	OutOfOrder bool   `json:"out_of_order"`
}

type tally struct {
	Stored     int `json:"stored"`
	Doubles    int `json:"doubles"`
	OutOfOrder int `json:"out_of_order"`
}

// audit marks a message as a double if its sender's key was stored before, and as out of
// order if something that its sender wrote later was. The page puts the time of writing
// in each post; a post without one is never out of order.
func audit(messages []chat.Message) ledger {
	type identity struct{ user, key string }
	first := map[identity]int{}
	latest := map[string]int64{}
	l := ledger{Entries: make([]entry, 0, len(messages))}

	for i, m := range messages {
		e := entry{N: i + 1, User: m.User, Text: m.Text, Direct: m.Fields["direct"] == true}
		total := &l.Postern
		if e.Direct {
			total = &l.Direct
		}
		total.Stored++

		number, _ := m.Fields["written"].(json.Number)
		written, _ := number.Int64()
		id := identity{m.User, m.Key}
		switch {
		case m.Key != "" && first[id] != 0:
			e.DoubleOf = first[id]
			total.Doubles++
		case written != 0 && written < latest[m.User]:
			e.OutOfOrder = true
			total.OutOfOrder++
			fallthrough
		default:
			first[id] = e.N
			latest[m.User] = max(latest[m.User], written)
		}
		l.Entries = append(l.Entries, e)
	}
	l.Entries = l.Entries[max(0, len(l.Entries)-shownEntries):]
	return l
}
