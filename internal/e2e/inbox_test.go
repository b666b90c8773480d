package e2e

import (
	"fmt"
	"testing"

	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/store"
)

// announce gives a user a row for each event id, without the cost of a post.
func (w *world) announce(name string, ids ...string) {
	w.t.Helper()
	events := make([]inbox.Event, len(ids))
	for i, id := range ids {
		events[i] = inbox.Event{Position: int64(i + 1), Room: "ops", Sender: "alice", EventID: id, At: store.Now(), To: []string{name}}
	}
	_, err := w.server.Inbox.Fanout(w.t.Context(), name+ids[0], events)
	must(w.t, err)
}

func (u *user) acknowledge(device, cursor string) {
	u.t.Helper()
	u.do("POST", api+"/inbox/ack", fmt.Sprintf(`{"device":%q,"cursor":%q}`, device, cursor)).expect(204)
}

// expectPage wants a page with those flags and rows, and returns its cursor.
func (u *user) expectPage(query, flags string, ids ...string) string {
	u.t.Helper()
	p := u.inbox(query)
	got := map[[2]bool]string{{true, false}: "more", {false, true}: "reset", {true, true}: "more reset"}[[2]bool{p.More, p.Reset}]
	equal(u.t, "the flags and rows of "+query, append([]string{got}, eventIDs(p.Rows)...), append([]string{flags}, ids...))
	return p.Cursor
}

func TestOnlyTheSendersRowNamesThePost(t *testing.T) {
	t.Parallel()
	w := start(t, "inbox: {preview: New message}")
	w.chat.SetMembers("ops", "alice", "bob")
	id := w.as("alice").post("ops", "hello", key("k")).expect(201).id()

	own, other := w.as("alice").awaitRows(1)[0], w.as("bob").awaitRows(1)[0]
	want := row{Cursor: other.Cursor, At: own.At, Type: "message", Room: "ops", EventID: "m1", Sender: "alice", Preview: "New message"}
	equal(t, "bob's row", other, want)
	want.Cursor, want.ID, want.Key = own.Cursor, id, "k"
	equal(t, "alice's row", own, want)
	w.as("carol").awaitRows(0)
}

func TestAnOldCursorCatchesUpInOrderInCappedPages(t *testing.T) {
	t.Parallel()
	w := start(t)
	bob, ids := w.as("bob"), series("e", 1103)
	cursor := bob.expectPage("", "")
	w.announce("bob", ids...)

	cursor = bob.expectPage("after="+cursor, "more", ids[:100]...)
	cursor = bob.expectPage("limit=5000&after="+cursor, "more", ids[100:1100]...)
	cursor = bob.expectPage("limit=3&after="+cursor, "", ids[1100:]...)
	equal(t, "the cursor at the end", bob.expectPage("after="+cursor, ""), cursor)
}

func TestACursorWhoseNextRowWasTrimmedIsReset(t *testing.T) {
	t.Parallel()
	w := start(t, "inbox: {max_rows: 3}")
	bob := w.as("bob")
	empty := bob.expectPage("", "")
	w.announce("bob", "a", "b", "c")
	rows := bob.awaitRows(3)
	bob.acknowledge("phone", rows[0].Cursor)
	w.announce("bob", "d", "e")

	bob.expectPage("after="+rows[1].Cursor, "", "c", "d", "e")
	bob.expectPage("after="+empty, "reset", "c", "d", "e")
	bob.expectPage("device=phone", "reset", "c", "d", "e")
	bob.expectPage("device=forgotten", "reset", "c", "d", "e")
	cursor := bob.expectPage("limit=1&after="+rows[0].Cursor, "more reset", "c")
	bob.expectPage("after="+cursor, "", "d", "e")
}

func TestRowsEndWithTheirRetentionAndTheirReaderIsReset(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.announce("bob", "a", "b")
	first := w.as("bob").awaitRows(2)[0].Cursor
	bob := w.addReplica("inbox: {retention: 1s}").as("bob")
	eventually(t, "the rows are gone", func() bool { return len(bob.inbox("").Rows) == 0 })
	cursor := bob.expectPage("after="+first, "reset")
	bob.expectPage("after="+cursor, "")
}

func TestACursorFromBeforeALossOfDataIsReset(t *testing.T) {
	t.Parallel()
	w := start(t)
	bob := w.as("bob")
	w.announce("bob", "a")
	cursor := bob.expectPage("", "", "a")
	w.valkeyDo("DEL", store.ShardOf("bob").Key("inbox:bob"), store.ShardOf("bob").Key("stamp"))
	bob.expectPage("after="+cursor, "reset")
	w.announce("bob", "b", "c")
	bob.expectPage("after="+cursor, "reset", "b", "c")
}

func TestEachDevicesAcknowledgementMovesOnlyForwardAndDeletesNothing(t *testing.T) {
	t.Parallel()
	w := start(t)
	bob := w.as("bob")
	w.announce("bob", "a", "b", "c")
	w.announce("carol", "d")
	rows := bob.awaitRows(3)

	bob.acknowledge("phone", rows[1].Cursor)
	bob.acknowledge("phone", rows[0].Cursor)

	bob.expectPage("device=phone", "", "c")
	bob.expectPage("device=laptop", "", "a", "b", "c")
	bob.expectPage("device=phone&after="+rows[0].Cursor, "", "b", "c")
	w.as("carol").expectPage("device=phone", "", "d")
	equal(t, "acknowledgements timed", w.metric("postern_ack_lag_seconds_count"), 1)
}

func TestALongPollEndsWithARowOrItsWait(t *testing.T) {
	t.Parallel()
	w := start(t, "presence: {lease: 1h}")
	bob := w.as("bob")
	cursor := bob.expectPage("wait=0.05", "")
	poll := inBackground(func() *reply { return bob.get(api + "/inbox?wait=60&after=" + cursor) })
	w.awaitMetric(1, "postern_presence_leases")
	w.announce("bob", "a")
	equal(t, "the rows", eventIDs(decodeReply[page](poll().expect(200)).Rows), []string{"a"})
	w.awaitMetric(0, "postern_presence_leases")
}

func TestExpandShowsWhatTheBackendShowsThatReaderNow(t *testing.T) {
	t.Parallel()
	w := start(t, `inbox: {expand: {request: "GET /api/rooms/{room}/messages/{event_id}"}}`)
	w.chat.SetMembers("ops", "alice", "bob", "carol")
	alice := w.as("alice")
	alice.post("ops", "kept").expect(201)
	alice.post("ops", "deleted").expect(201)
	w.as("bob").awaitRows(2)
	w.as("carol").awaitRows(2)
	alice.do("DELETE", "/api/rooms/ops/messages/m2", "").expect(204)
	w.chat.SetMembers("ops", "alice", "bob")
	shown := func(name string) (all []any) {
		for _, r := range w.as(name).inbox("expand=true").Rows {
			all = append(all, r.Message["text"], r.MessageStatus)
		}
		return all
	}

	equal(t, "what a member sees", shown("bob"), []any{"kept", 0, nil, 404})
	equal(t, "what a banned member sees", shown("carol"), []any{nil, 403, nil, 403})
	w.chat.Stop()
	equal(t, "what is seen in an outage", shown("bob"), []any{nil, 503, nil, 503})
}

// valkeyDo runs a command behind Postern's back. Any goroutine may call it.
func (w *world) valkeyDo(command ...string) {
	w.t.Helper()
	client := w.valkey.Client(w.t)
	if err := client.Do(w.t.Context(), client.B().Arbitrary(command...).Build()).Error(); err != nil {
		w.t.Error(err)
	}
}
