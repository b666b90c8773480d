package drill

import (
	"fmt"
	"slices"

	"github.com/postern/postern/internal/chat"
)

// evidence is the three records that the audit compares.
type evidence struct {
	posts   []*post                   // what senders were told
	ledger  map[string][]chat.Message // what the backend stored, by room
	inboxes map[string][]row          // what members read, by user
	members func(room string) []string
}

// A fate is what the backend and the inboxes show of one post.
type fate struct {
	*post
	number int
	events []string // its ids at the backend
	place  int      // the index of the first of them in the room
	// notices are the rows that told its sender that it failed or was unknown.
	failedNotice, unknownNotice bool
}

// unsure reports whether Postern owned up to not knowing. Only such a post may
// land at the backend, or reach the inboxes, out of its turn.
func (f *fate) unsure() bool { return f.unknownNotice || f.receipt.State == unknown }

type auditor struct {
	evidence
	Report
	fates   []fate
	byEvent map[string]*fate
}

func audit(e evidence) *Report {
	a := &auditor{evidence: e, fates: make([]fate, len(e.posts)), byEvent: map[string]*fate{}}
	for i, p := range e.posts {
		a.fates[i] = fate{post: p, number: i}
	}
	a.readNotices()
	for room, messages := range e.ledger {
		a.checkRoom(room, messages)
	}
	has := map[string]map[*fate]bool{}
	for user, rows := range e.inboxes {
		has[user] = a.checkInbox(user, rows)
	}
	for i := range a.fates {
		if f := &a.fates[i]; f.accepted != 0 {
			a.Accepted++
			a.checkEnd(f, has)
		}
	}
	return &a.Report
}

func (a *auditor) readNotices() {
	type notice struct{ user, id, kind string }
	notices := map[notice]bool{}
	for user, rows := range a.inboxes {
		for _, r := range rows {
			if r.Type != "message" {
				notices[notice{user, r.ID, r.Type}] = true
			}
		}
	}
	for i := range a.fates {
		f := &a.fates[i]
		f.failedNotice = notices[notice{f.user, f.id, "message.failed"}]
		f.unknownNotice = notices[notice{f.user, f.id, "message.unknown"}]
	}
}

// checkRoom checks that a room holds each post once, and none ahead of a post
// that had been accepted before it was first sent.
func (a *auditor) checkRoom(room string, messages []chat.Message) {
	var latest *fate // of the posts so far, the one that was sent last
	for place, m := range messages {
		number, err := postNumber(m.Text)
		if err != nil || number < 0 || number >= len(a.fates) || a.fates[number].room != room || a.fates[number].user != m.User {
			a.Doubled.add("%s holds %q by %s, who did not post it there", room, m.Text, m.User)
			continue
		}
		f := &a.fates[number]
		f.events = append(f.events, m.ID)
		a.byEvent[m.ID] = f
		if len(f.events) > 1 {
			a.Doubled.add("%s is at the backend as %v", f, f.events)
			continue
		}
		f.place = place
		if latest != nil && f.accepted != 0 && f.accepted < latest.sent && !f.unsure() {
			a.Reordered.add("%s was accepted before %s was sent, but arrived after it", f, latest)
		}
		if latest == nil || f.sent > latest.sent {
			latest = f
		}
	}
}

// checkInbox checks that a user read nothing twice, nothing that is not theirs,
// and each room in its order. It returns the posts that they read.
func (a *auditor) checkInbox(user string, rows []row) map[*fate]bool {
	has := make(map[*fate]bool, len(rows))
	last := map[string]*fate{} // by room
	for _, r := range rows {
		if r.Type != "message" {
			continue
		}
		a.Rows++
		f := a.byEvent[r.EventID]
		switch {
		case f == nil || f.room != r.Room || f.user != r.Sender || !slices.Contains(a.members(f.room), user):
			a.Doubled.add("%s has a row that matches no message of theirs: %+v", user, r)
		case has[f]:
			a.Doubled.add("%s has a second row for %s", user, f)
		case f.unsure():
			has[f] = true
		default:
			has[f] = true
			if before := last[f.room]; before != nil && before.place > f.place {
				a.Reordered.add("%s has the row for %s ahead of the row for %s", user, before, f)
			}
			last[f.room] = f
		}
	}
	return has
}

// checkEnd checks that an accepted post ended as its receipt says, and that everyone was told.
func (a *auditor) checkEnd(f *fate, has map[string]map[*fate]bool) {
	state := f.receipt.State
	if f.told == delivered && ended(state) && state != delivered {
		a.Lost.add("%s was answered as delivered, but its receipt says %s", f, state)
	}
	if (f.told == failed || state == failed || f.failedNotice) && len(f.events) > 0 {
		a.Doubled.add("%s is at the backend, but its sender was told that it failed, and would send it again", f)
	}
	switch state {
	case delivered:
		a.Delivered++
		if !slices.Contains(f.events, f.receipt.EventID) {
			a.Lost.add("%s is delivered as %q, but the backend has it as %v", f, f.receipt.EventID, f.events)
			return
		}
		for _, member := range a.members(f.room) {
			if !has[member][f] {
				a.Missing.add("%s has no row for %s", member, f)
			}
		}
	case failed:
		a.Failed++
		if !refused(f.number) {
			a.Lost.add("%s failed as %q, though the backend would have taken it", f, f.receipt.Reason)
		}
		if !f.failedNotice {
			a.Missing.add("%s failed, but its sender has no row that says so", f)
		}
	case unknown:
		a.Unknown++
		if !f.unknownNotice {
			a.Missing.add("%s is unknown, but its sender has no row that says so", f)
		}
	case "":
		a.Lost.add("%s was accepted, but has no receipt", f)
	default:
		a.Lost.add("%s never ended: it is still %s", f, state)
	}
}

func (f *fate) String() string {
	return fmt.Sprintf("post %d (%s, by %s in %s)", f.number, f.id, f.user, f.room)
}
