package e2e

import "testing"

func TestAPostReachesTheBackendTheInboxesAndTheSockets(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.SetMembers("ops", "alice", "bob", "carol")
	alice, bob := w.as("alice"), w.addReplica().as("bob")
	session := bob.live()
	session.next()

	r := alice.post("ops", "Divert to LIS", key("k1")).expect(201)

	w.awaitTexts("ops", "Divert to LIS")
	equal(t, "the receipt's event", alice.awaitState(r.id(), "delivered").EventID, "m1")
	session.await(bob.awaitRows(1)[0].Cursor)
	equal(t, "the offline member's rows", eventIDs(w.as("carol").awaitRows(1)), []string{"m1"})
	w.awaitMetric(1, "postern_attempts_total", `outcome="delivered"`)
}
