package load

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"sync"
)

// maxAudited bounds the inboxes that one audit reads.
const maxAudited = 10_000

// Row is one row of an inbox.
type Row struct {
	Cursor  string `json:"cursor"`
	Room    string `json:"room"`
	EventID string `json:"event_id"`
}

// Page returns Postern's reply to one sync call.
func Page(addr, user, after string, limit int) ([]byte, error) {
	return Call(fmt.Sprintf("http://%s/_postern/v1/inbox?limit=%d&after=%s", addr, limit, url.QueryEscape(after)), bearer+user, nil)
}

// Inbox returns all of a user's rows in Postern.
func Inbox(addr, user string) (rows []Row, err error) {
	for after := ""; ; {
		var page struct {
			Rows   []Row
			Cursor string
			More   bool
		}
		body, err := Page(addr, user, after, 1000)
		if err == nil {
			err = json.Unmarshal(body, &page)
		}
		if rows, after = append(rows, page.Rows...), page.Cursor; err != nil || !page.More {
			return rows, err
		}
	}
}

// AuditInboxes checks that each member has one row for each message of their rooms, in the backend's order.
// Where there are more than 10,000 members, it reads that many, evenly spread.
func (r *Run) AuditInboxes(read func(user string) ([]Row, error)) error {
	roomsOf := map[string][]int{}
	for room := range r.Rooms {
		for _, user := range r.members(room) {
			roomsOf[user] = append(roomsOf[user], room)
		}
	}
	users := slices.Sorted(maps.Keys(roomsOf))
	count := min(len(users), maxAudited)
	var (
		mu    sync.Mutex
		audit Audit
	)
	err := Each(count, 32, func(i int) error {
		user := users[i*len(users)/count]
		rows, err := read(user)
		mu.Lock()
		defer mu.Unlock()
		r.compare(&audit, roomsOf[user], rows)
		return err
	})
	if err == nil {
		err = audit.Err()
	}
	if err != nil {
		return fmt.Errorf("inboxes: %w", err)
	}
	return nil
}

// compare adds the faults of one inbox to an audit. It passes over the rows of other runs.
func (r *Run) compare(audit *Audit, rooms []int, rows []Row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	type message struct {
		room  int
		event string
	}
	const seen = -1
	places, highest := map[message]int{}, map[int]int{}
	for _, room := range rooms {
		for place, event := range r.rooms[room].events {
			places[message{room, eventID(event)}] = place
		}
	}
	audit.Lost += len(places)
	for _, row := range rows {
		run, room := r.backend.find(row.Room)
		if run != nil && run != r {
			continue
		}
		switch place, due := places[message{room, row.EventID}]; {
		case run == nil || !due:
			audit.Damaged++
		case place == seen:
			audit.Doubled++
		default:
			if audit.Lost--; place < highest[room] {
				audit.Reordered++
			}
			places[message{room, row.EventID}], highest[room] = seen, max(highest[room], place)
		}
	}
}
