package e2e

import (
	"testing"

	"github.com/coder/websocket"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/store"
)

const (
	quickHeartbeat = "presence: {lease: 6s}"
	noHeartbeat    = "presence: {lease: 1h}"
)

func TestTheFirstHintTellsOfARowThatCameBeforeTheSocketAndHoldsOnlyACursor(t *testing.T) {
	t.Parallel()
	w := start(t, noHeartbeat)
	bob := w.as("bob")
	synced := bob.expectPage("", "")
	w.announce("bob", "a")
	message, _ := bob.live().read()
	equal(t, "the hint", message, `{"type":"inbox.updated","cursor":"`+bob.expectPage("after="+synced, "", "a")+`"}`)
}

func TestTwoSessionsGivenDuplicateHintsEachApplyARowOnce(t *testing.T) {
	t.Parallel()
	w := start(t, noHeartbeat)
	devices := []*user{w.as("bob"), w.addReplica().as("bob")}
	sockets := []*socket{devices[0].live(), devices[1].live()}
	cursors, applied := []string{sockets[0].next(), sockets[1].next()}, make([][]string, 2)
	applyHints := func() {
		for i, s := range sockets {
			hinted := s.next()
			p := devices[i].inbox("after=" + cursors[i])
			equal(t, "the hint", hinted, p.Cursor)
			cursors[i], applied[i] = p.Cursor, append(applied[i], eventIDs(p.Rows)...)
		}
	}

	w.announce("bob", "a")
	applyHints()
	_, err := w.server.Presence.Hint(t.Context(), []string{"bob"}, cursors[0])
	must(t, err)
	applyHints()
	equal(t, "what each applied", applied, [][]string{{"a"}, {"a"}})
}

func TestAHintThatFailsLosesNoRowAndTheNextHeartbeatTellsOfIt(t *testing.T) {
	t.Parallel()
	w := start(t, quickHeartbeat)
	w.chat.SetMembers("ops", "alice", "bob")
	other := w.addReplica()
	session := other.as("bob").live()
	session.next()
	w.valkeyDo("ACL", "SETUSER", "default", "-publish", "-spublish")

	w.as("alice").post("ops", "hello").expect(201)

	session.await(w.as("bob").awaitRows(1)[0].Cursor)
	w.awaitMetric(1, "postern_hint_failures_total")
	other.awaitMetric(1, "postern_hint_missed_total")
}

func TestStalePresenceChangesNoRow(t *testing.T) {
	t.Parallel()
	w := start(t, noHeartbeat)
	w.chat.SetMembers("ops", "alice", "bob", "carol")
	client, online := w.valkey.Client(t), store.ShardOf("bob").Key("online")
	leases := client.B().Hget().Key(online).Field("bob").Build().Pin()
	session := w.as("bob").live()
	session.next()
	lease, err := client.Do(t.Context(), leases).ToString()
	must(t, err)
	must(t, session.conn.Close(websocket.StatusNormalClosure, ""))
	eventually(t, "the lease is given up", func() bool { return client.Do(t.Context(), leases).Error() != nil })
	w.valkeyDo("HSET", online, "bob", lease)

	beating := w.addReplica(quickHeartbeat)
	beating.as("carol").live().next()
	w.valkeyDo("HDEL", store.ShardOf("carol").Key("online"), "carol")
	w.as("alice").post("ops", "hello").expect(201)

	w.as("bob").awaitRows(1)
	w.as("carol").awaitRows(1)
	w.awaitMetric(1, "postern_presence_false_online_total")
	beating.awaitMetric(1, "postern_presence_false_offline_total")
}

func TestOnlyAnAnsweredHeartbeatKeepsASession(t *testing.T) {
	t.Parallel()
	w := start(t, quickHeartbeat)
	answering := w.as("alice").live()
	_, r := w.as("bob").dial(api + "/live")
	r.expect(101)
	equal(t, "leases", w.metric("postern_presence_leases"), 2)
	w.awaitMetric(1, "postern_presence_leases")
	w.announce("alice", "a")
	answering.await(w.as("alice").awaitRows(1)[0].Cursor)
}

func TestASocketClosesWhenItsIdentityNoLongerVerifies(t *testing.T) {
	t.Parallel()
	w := start(t, quickHeartbeat, "identity: {ttl: 1ms}")
	session := w.as("bob").live()
	w.chat.Revoke(chat.Token("bob"))
	equal(t, "the close status", session.awaitClose(), 4401)
}

func TestATicketOpensOneSocketOnAnyReplica(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.announce("bob", "a")
	path := api + "/live?ticket=" + w.as("bob").do("POST", api+"/live/ticket", "").expect(200).json("ticket")
	browser := w.addReplica().caller()
	equal(t, "the first hint", browser.liveAt(path).next(), w.as("bob").inbox("").Cursor)
	_, again := browser.dial(path)
	again.expectProblem(401, "bad_ticket")
	_, without := browser.dial(api + "/live")
	without.expect(401)
}

func TestADeadReplicasLeasesEndAndItsClientsReturnWithoutAskingTheBackend(t *testing.T) {
	t.Parallel()
	w := start(t, "identity: {ttl: 1h}")
	doomed, names := w.addProcess(quickHeartbeat), series("u", 100)
	for _, name := range names {
		doomed.as(name).live()
	}
	doomed.process.Kill()

	eventually(t, "nobody is hinted", func() bool {
		before := w.metric("postern_hint_attempts_total")
		_, _ = w.server.Presence.Hint(t.Context(), names[99:], "")
		return w.metric("postern_hint_attempts_total") == before
	})
	for _, name := range names {
		w.as(name).live().next()
	}
	equal(t, "leases", w.metric("postern_presence_leases"), 100)
	equal(t, "identity requests", w.chat.Requests(chat.RouteMe), 100)
}
