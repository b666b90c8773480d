package e2e

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/chat"
)

// pendingError shows a caller an error while its post is queued, as the presets do.
const pendingError = `routes: [{name: post, pending: {status: 503, body: '{"error": "try again"}'}}]`

func TestAQueuedPostExpiresWhereverItStands(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {expire_after: 500ms}`)
	ann := w.as("ann").signIn()
	w.stopBackend()
	ids := ann.enqueueAll("ops", "m1", "m2")
	ann.post("ops", "m3").expectProblem(504, "not_delivered")
	for _, id := range ids {
		equal(t, "the reason", ann.awaitState(id, "failed").Reason, "expired")
	}
	for _, r := range ann.awaitRows(3) {
		equal(t, "the sender's row", r.Type+" "+r.Reason, "message.failed expired")
	}
	w.startBackend()
	w.awaitMetric(1, "postern_backend_up")
	w.awaitPosts(0)
}

func TestAnUnsurePostExpiresAsUnknown(t *testing.T) {
	t.Parallel()
	w := start(t, dedupe, `delivery: {expire_after: 2s, backoff: 1h}`)
	w.mistreat("ann", storedThen504)
	ann := w.as("ann")
	equal(t, "the reason", ann.awaitState(ann.enqueue("ops", "one"), "unknown").Reason, "expired")
}

func TestAPostWhoseSenderSawOnlyErrorsIsWithdrawnAfterItsLastRepeat(t *testing.T) {
	t.Parallel()
	w := start(t, pendingError, `delivery: {wait: 10ms, linger: 2s}`)
	ann := w.as("ann").signIn()
	w.stopBackend()
	ann.post("ops", "promised", key("p")).expect(503)
	promised := ann.enqueue("ops", "promised", key("p"))
	repeated := ann.post("ops", "repeated", key("r")).expect(503).id()
	dropped := ann.post("ops", "dropped", key("d")).expect(503).id()
	eventually(t, "the post that is not repeated is withdrawn", func() bool {
		ann.post("ops", "repeated", key("r")).expect(503)
		return ann.receipt(dropped).Reason == "withdrawn"
	})
	equal(t, "the post that its sender knows to be queued", ann.receipt(promised).State, "queued")
	equal(t, "the sender's row", ann.awaitRows(1)[0].ID, dropped)
	equal(t, "the repeated post", ann.enqueue("ops", "repeated", key("r")), repeated)

	w.startBackend()
	w.awaitTexts("ops", "promised", "repeated")
	ann.enqueue("ops", "dropped", key("d"))
	w.awaitTexts("ops", "promised", "repeated", "dropped")
}

func TestAnUnsurePostIsNotWithdrawn(t *testing.T) {
	t.Parallel()
	w := start(t, dedupe, pendingError, `delivery: {wait: 10ms, linger: 1s, backoff: 3s}`)
	w.misbehave(script{"one": {storedThen504}})
	ann := w.as("ann")
	id := ann.post("ops", "one", key("1")).expect(503).id()
	w.awaitTexts("ops", "one")
	ann.do("DELETE", api+"/messages/"+id, "").expect(409)
	ann.awaitState(id, "delivered")
}

func TestAKeylessPostIsWithdrawnBeforeItsCallerSeesAnError(t *testing.T) {
	t.Parallel()
	w := start(t, pendingError, `delivery: {wait: 1500ms}`)
	w.misbehave(script{"slow": {{Delay: 2 * time.Second}}})
	ann := w.as("ann")
	ann.post("ops", "slow").expect(201) // it was in flight, so its caller waited it out

	w.stopBackend()
	r := ann.post("ops", "again").expect(503)
	equal(t, "the reason", ann.receipt(r.id()).Reason, "withdrawn")
	w.startBackend()
	ann.enqueue("ops", "again")
	ann.enqueue("ops", "last")
	w.awaitTexts("ops", "slow", "again", "last")
}

func TestAKeyThatFirstMetARefusalOrAPauseIsDeliveredOnce(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.misbehave(script{"401": {{Status: 401}}, "429": {{Status: 429}}, "503": {{Status: 503}}})
	ann := w.as("ann")
	ann.post("ops", "401", key("401")).expect(401)
	for _, text := range []string{"401", "429", "503"} {
		ann.enqueue("ops", text, key(text))
		ann.post("ops", text, key(text)).expect(201)
	}
	w.awaitTexts("ops", "401", "429", "503")
}

func TestARepeatBringsNewCredentialsToItsPost(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.Grant("new", "ann")
	old, renewed, bob := w.as("ann").signIn(), w.withToken("new").signIn(), w.as("bob").signIn()
	w.stopBackend()
	ids := old.enqueueAll("ops", "1", "forgotten")
	bob.enqueue("ops", "bob's 1", key("1"))
	equal(t, "the repeat's post", renewed.enqueue("ops", "1", key("1")), ids[0])
	w.chat.Revoke(chat.Token("ann"))
	w.startBackend()
	w.awaitTexts("ops", "1", "bob's 1")

	equal(t, "the reason", renewed.awaitState(ids[1], "failed").Reason, "unauthorized")
	renewed.post("ops", "forgotten", key("forgotten")).expect(201)
	w.awaitTexts("ops", "1", "bob's 1", "forgotten")
}

func TestA401InFlightIsFollowedByTheCredentialsThatARepeatBrought(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.Grant("new", "ann")
	repeated := make(chan struct{})
	w.chat.OnPost(func(p chat.Post) chat.Fault {
		if p.Request.Header.Get("Authorization") != "Bearer new" {
			return chat.Fault{Block: repeated, Status: 401}
		}
		return chat.Fault{}
	})
	first := inBackground(func() *reply { return w.as("ann").post("ops", "one", key("1")) })
	w.awaitPosts(1)
	id := w.withToken("new").enqueue("ops", "one", key("1"))
	close(repeated)
	equal(t, "the post", first().expect(201).id(), id)
	w.awaitTexts("ops", "one")
}

func TestNewCredentialsRescueAnUnsurePostThatTheBackendStillDeduplicates(t *testing.T) {
	t.Parallel()
	w := start(t, dedupe)
	w.chat.Grant("new", "ann")
	var attempts atomic.Int64
	w.chat.OnPost(func(p chat.Post) chat.Fault {
		switch {
		case attempts.Add(1) == 1:
			return chat.Fault{Store: true, Status: 504}
		case p.Request.Header.Get("Authorization") != "Bearer new":
			return chat.Fault{Status: 401}
		}
		return chat.Fault{}
	})
	ann := w.as("ann")
	ann.awaitState(ann.enqueue("ops", "one", key("1")), "unknown")
	ann.post("ops", "one", key("1")).expect(409)
	w.withToken("new").post("ops", "one", key("1")).expect(201)
	w.awaitTexts("ops", "one")
}
