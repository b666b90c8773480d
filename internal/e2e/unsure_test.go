package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/postern/postern/internal/chat"
)

func TestAPostThatMayBeStoredIsNeverResentBlindly(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.SetMembers("ops", "ann")
	attempts := w.misbehave(script{"504": {storedThen504}, "reset": {{Store: true, Drop: true}}})
	ann := w.as("ann")
	for _, text := range []string{"504", "reset"} {
		ann.post("ops", "warm").expect(201)
		r := ann.post("ops", text, key(text))
		equal(t, "the state", r.state(), "unknown")
		ann.post("ops", text, key(text)).expectProblem(409, "outcome_unknown")
		equal(t, "attempts seen and reported", []int{attempts(text), ann.receipt(r.id()).Attempts}, []int{1, 1})
	}
	w.awaitTexts("ops", "warm", "504", "warm", "reset")
	equal(t, "the sender's rows", rowTypes(ann.awaitRows(4)), []string{"message", "message.unknown", "message", "message.unknown"})
}

func TestAnHTML520OnTheFirstOfFivePostsKeepsTheirOrder(t *testing.T) {
	t.Parallel()
	for name, layer := range map[string]string{"dedupe": dedupe, "resend": `routes: [{name: post, when_unsure: resend}]`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, layer)
			queued := make(chan struct{})
			w.misbehave(script{"m1": {{Block: queued, Status: 520, Body: "<html>Web server is returning an unknown error</html>"}}})
			ids := w.as("ann").enqueueAll("ops", series("m", 5)...)
			close(queued)
			w.awaitTexts("ops", series("m", 5)...)
			equal(t, "attempts", w.as("ann").receipt(ids[0]).Attempts, 2)
		})
	}
}

func TestABackendThatDeduplicatesGetsAnUnsurePostUntilMaxAttempts(t *testing.T) {
	t.Parallel()
	w := start(t, dedupe, `delivery: {max_attempts: 3}`)
	busy := chat.Fault{Status: 429}
	attempts := w.misbehave(script{
		"keyless": {storedThen504, busy, busy, busy, storedThen504},
		"poison":  slices.Repeat([]chat.Fault{lostThen500}, 9),
		"refused": {storedThen504, {Status: 403}},
	})
	ann := w.as("ann")
	ann.post("ops", "keyless").expect(201)
	equal(t, "a post that always fails", ann.post("ops", "poison").state(), "unknown")
	equal(t, "a post that is refused once unsure", ann.post("ops", "refused").state(), "unknown")
	equal(t, "attempts", []int{attempts("keyless"), attempts("poison"), attempts("refused")}, []int{6, 3, 2})
	w.awaitTexts("ops", "keyless", "refused")
}

func TestAnAlreadyExistsErrorIsADeliveryWithOneFanout(t *testing.T) {
	t.Parallel()
	w := start(t, dedupe, `routes: [{name: post, duplicate: [{status: [400], where: {"json:error": "already exists"}}]}]`)
	w.chat.SetMembers("ops", "ann", "bob")
	w.misbehave(script{"one": {storedThen504, {Status: 400, Body: `{"error": "message already exists", "id": "m1"}`}}})
	ann := w.as("ann")
	ann.awaitState(ann.enqueue("ops", "one", key("1")), "delivered")
	equal(t, "a repeat", ann.post("ops", "one", key("1")).state(), "delivered")
	ann.post("ops", "two").expect(201)
	equal(t, "bob's rows", eventIDs(w.as("bob").awaitRows(2)), []string{"m1", "m2"})
}

// lookupBy is the YAML for a lookup, given the settings that say what it compares.
func lookupBy(how string) string {
	return `routes: [{name: post, lookup: {request: "GET /api/rooms/{room}/messages?limit=5", page_size: 5,
		items: "json:messages", event_id: "json:id", sender: "json:user", ` + how + `}}]`
}

const (
	byKey     = `key: "json:key"`
	byMarker  = `marker: "json:mark", key: "json:mark"`
	byContent = `content: {sent: "json:text", shown: "json:text"}`
)

func TestPastTheDedupeWindowAPostIsLookedUpOrUnknown(t *testing.T) {
	t.Parallel()
	for want, layer := range map[string]string{"delivered": lookupBy(byKey), "unknown": "{}"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			// This backend has forgotten every key, so a resend would double the post.
			w := start(t, layer, `routes: [{name: post, backend_dedupe: {key: "header:Idempotency-Key", window: 500ms}}]`)
			w.misbehave(script{"one": {{Store: true, Block: make(chan struct{})}}})
			ann := w.as("ann")
			id := ann.enqueue("ops", "one", key("1"))
			w.awaitTexts("ops", "one")
			windowEnds := time.After(500 * time.Millisecond)
			w.stopBackend()
			<-windowEnds
			w.startBackend()
			ann.awaitState(id, want)
			w.awaitPosts(1)
		})
	}
}

func TestEachKindOfLookupFindsThePostAndNoOther(t *testing.T) {
	t.Parallel()
	for name, how := range map[string]string{"key": byKey, "marker": byMarker, "content": byContent} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, lookupBy(how))
			w.chat.SetMembers("ops", "ann", "bob")
			w.misbehave(script{"roger": {{}, storedThen504, {}, lostThen500}})
			ann, bob := w.as("ann"), w.as("bob")
			ann.post("ops", "roger", key("1")).expect(201)
			w.as("stranger").post("ops", "a refusal does not blind the next lookup").expect(403)
			found := ann.post("ops", "roger", key("2")).expect(200)
			equal(t, "the event that was found", found.json("event_id"), "m2")

			// The history now shows this text from this sender, and this key and text from another.
			bob.post("ops", "roger", key("3")).expect(201)
			equal(t, "a post that was not stored", ann.post("ops", "roger", key("3")).state(), "unknown")
			equal(t, "bob's rows", eventIDs(bob.awaitRows(3)), []string{"m1", "m2", "m3"})
			w.awaitPosts(5)
		})
	}
}

func TestALookupByContentDoesNotTakeAnEarlierUnknownForThePost(t *testing.T) {
	t.Parallel()
	w := start(t, lookupBy(byContent), `delivery: {on_failure: block}`)
	w.misbehave(script{"roger": {storedThen504, lostThen500}})
	ann := w.as("ann")
	ann.post("ops", "hello").expect(201)
	w.chat.Wrap(failRoute(chat.RouteHistory, 403))
	first := ann.post("ops", "roger", key("1"))
	equal(t, "the post that was stored", first.state(), "unknown")
	w.chat.Wrap(nil)
	ann.do("DELETE", api+"/messages/"+first.id(), "").expect(200)
	equal(t, "the post that was not", ann.post("ops", "roger", key("2")).state(), "unknown")
}

func TestALookupByContentDoesNotTakeAPostThatOvertookAnotherForThePost(t *testing.T) {
	t.Parallel()
	w := start(t, lookupBy(byContent), `delivery: {max_stall: 50ms, max_attempts: 1000}`)
	w.misbehave(script{"first": {storedThen504}, "roger": {{}, lostThen500}})
	ann, bob := w.as("ann"), w.as("bob")
	ann.post("ops", "hello").expect(201)
	w.chat.Wrap(failRoute(chat.RouteHistory, 429))
	first := ann.enqueue("ops", "first")
	bob.post("ops", "roger").expect(201)
	w.chat.Wrap(nil)
	equal(t, "the post that stepped aside", ann.awaitState(first, "delivered").EventID, "m2")
	equal(t, "a post that was not stored", bob.post("ops", "roger").state(), "unknown")
}

// failRoute is a wrapper under which the backend answers a route with a status.
func failRoute(route chat.Route, status int) func(http.Handler) http.Handler {
	return func(api http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/", api)
		mux.HandleFunc(string(route), func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		return mux
	}
}

func TestAbsentAfterAllowsAResendOnlyOnceItHasPassed(t *testing.T) {
	t.Parallel()
	w := start(t, lookupBy(byKey+", absent_after: 500ms"))
	attempts := w.misbehave(script{"one": {lostThen500}})
	began := time.Now()
	w.as("ann").post("ops", "one", key("1")).expect(201)
	if waited := time.Since(began); waited < 500*time.Millisecond {
		t.Errorf("it was sent again after only %v", waited)
	}
	equal(t, "attempts", attempts("one"), 2)
	w.awaitTexts("ops", "one")
}

func TestAPostThatHasScrolledOffThePageIsNotAbsent(t *testing.T) {
	t.Parallel()
	w := start(t, lookupBy(byKey+", absent_after: 1ms"))
	buried := make(chan struct{})
	attempts := w.misbehave(script{"one": {{Store: true, Block: buried, Status: 504}}})
	id := w.as("ann").enqueue("ops", "one", key("1"))
	w.awaitTexts("ops", "one")
	for range 5 {
		send(t, "POST", w.chat.URL()+"/api/rooms/ops/messages", `{"text": "direct"}`, header("Authorization", "Bearer tok-bob")).expect(201)
	}
	close(buried)
	w.as("ann").awaitState(id, "unknown")
	equal(t, "attempts", attempts("one"), 1)
}

func TestAnUnknownPostThatLandsLateBecomesDelivered(t *testing.T) {
	t.Parallel()
	w := start(t, lookupBy(byKey), `delivery: {timeout: 2s}`)
	w.chat.SetMembers("ops", "ann", "bob")
	land := make(chan struct{})
	attempts := w.misbehave(script{"late": {{Block: land}}})
	ann := w.as("ann")
	late := ann.post("ops", "late", key("1")).expectProblem(504, "outcome_unknown").id()
	ann.post("ops", "the room moves on").expect(201)

	close(land)
	equal(t, "its event", ann.awaitState(late, "delivered").EventID, "m2")
	equal(t, "bob's rows", eventIDs(w.as("bob").awaitRows(2)), []string{"m1", "m2"})
	equal(t, "ann's rows", rowTypes(ann.awaitRows(3)), []string{"message.unknown", "message", "message"})
	equal(t, "a repeat", ann.post("ops", "late", key("1")).expect(200).state(), "delivered")
	equal(t, "attempts", attempts("late"), 1)
}

func TestAnAttemptThatEndsWhileValkeyIsAwayIsRecordedAfterItsLease(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {timeout: 4s}`)
	answer := make(chan struct{})
	w.chat.OnPost(func(chat.Post) chat.Fault { return chat.Fault{Block: answer} })
	ann, rooms := w.as("ann").signIn(), series("room", 8)
	for _, room := range rooms {
		go ann.post(room, "one", async)
	}
	w.awaitPosts(len(rooms))
	w.valkey.Kill()
	close(answer)
	for _, room := range slices.Repeat(rooms, 5) { // each leaves a claim behind, in case it was stored
		ann.post(room, "refused", async).expect(503)
	}
	time.Sleep(10 * time.Second) // the lease is the timeout and six seconds
	must(t, w.valkey.Start(t.Context()))
	eventuallyEqual(t, "posts that ended", func() float64 { return w.metric("postern_posts_ended_total") }, 8)
	equal(t, "delivered", w.metric("postern_posts_ended_total", `state="delivered"`), 8)
}

func TestAGatewaysResetAfterTheRequestIsUnsureThoughItIsA503(t *testing.T) {
	t.Parallel()
	const envoy = "upstream connect error or disconnect/reset before headers. reset reason: "
	w := start(t)
	w.misbehave(script{
		"cut off": {{Store: true, Status: 503, Body: envoy + "connection termination"}},
		"refused": {{Status: 503, Body: envoy + "remote connection failure"}},
	})
	equal(t, "a post that had reached the backend", w.as("ana").post("ops", "cut off").state(), "unknown")
	equal(t, "one that had not", w.as("ana").post("ops", "refused").state(), "delivered")
	w.awaitTexts("ops", "cut off", "refused")
}
