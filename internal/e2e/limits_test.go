package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// expectBusy ends the test unless the reply is that problem, and says when to try again.
func (r *reply) expectBusy(status int, code string) {
	r.t.Helper()
	if r.expectProblem(status, code).header.Get("Retry-After") == "" {
		r.t.Fatal("the reply has no Retry-After")
	}
}

func TestABodyAKeyAndHeadersAreTakenUpToTheirLimits(t *testing.T) {
	t.Parallel()
	w := start(t, `limits: {body: 32KiB, headers: 8KiB}`)
	ann := w.as("ann")
	fits := strings.Repeat("x", 32<<10-len(`{"text":""}`))
	chunked := func(r *http.Request) { r.ContentLength = -1 }
	ann.post("ops", fits, key(strings.Repeat("k", 255)), header("X-Long", strings.Repeat("h", 7<<10))).expect(201)
	ann.post("ops", fits+"x", chunked).expectProblem(413, "body_too_large")
	ann.post("ops", fits+"x").expectProblem(413, "body_too_large")
	ann.post("ops", "hello", key(strings.Repeat("k", 256))).expectProblem(400, "key_too_long")
	ann.post("ops", "hello", header("X-Long", strings.Repeat("h", 16<<10))).expect(431)
	w.awaitPosts(1)
}

func TestASenderIsLimitedOverAllRoomsUntilTheirPostsDrain(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]string{"posts": `limits: {sender_queue: 10}`, "bytes": `limits: {sender_bytes: 105kB}`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, limit)
			ann, bob, text := w.as("ann").signIn(), w.as("bob").signIn(), strings.Repeat("x", 10_000)
			w.stopBackend()
			for _, room := range series("room", 10) {
				ann.enqueue(room, text, key("1"))
			}
			ann.post("room1", text, async).expectBusy(429, "sender_queue_full")
			ann.post("another", text, async).expectBusy(429, "sender_queue_full")
			ann.enqueue("room1", text, key("1")) // a repeat takes no room
			bob.enqueue("room1", text)

			w.startBackend()
			w.awaitMetric(11, "postern_posts_ended_total", `state="delivered"`)
			eventuallyEqual(t, "ann's next post", func() int { return ann.post("another", text).status }, 201)
		})
	}
}

func TestStrangersCannotUseUpARoom(t *testing.T) {
	t.Parallel()
	w := start(t, `limits: {room_queue: 4}`)
	w.chat.SetMembers("ops", "ann", "bob")
	ann, bob, eve := w.as("ann"), w.as("bob"), w.as("eve").signIn()
	ann.post("ops", "hello").expect(201)
	bob.awaitRows(1)
	w.stopBackend()
	eve.enqueueAll("ops", series("spam", 4)...)
	eve.post("ops", "more", async).expectBusy(429, "room_queue_full")

	bob.enqueueAll("ops", series("m", 4)...)
	ann.post("ops", "one too many", async).expectBusy(429, "room_queue_full")
	ann.enqueue("another", "hello")
	w.startBackend()
	w.awaitTexts("ops", "hello", "m1", "m2", "m3", "m4")
}

func TestWaitingCallersAreBounded(t *testing.T) {
	t.Parallel()
	w := start(t, `limits: {waiting: 1}`)
	answer := make(chan struct{})
	w.misbehave(script{"first": {{Block: answer}}})
	ann := w.as("ann")
	first := inBackground(func() *reply { return ann.post("ops", "first") })
	w.awaitPosts(1)
	ann.post("ops", "refused").expectBusy(503, "overloaded")
	ann.enqueue("ops", "does not wait")
	close(answer)
	first().expect(201)
	eventuallyEqual(t, "the next caller", func() int { return ann.post("ops", "last").status }, 201)
	w.awaitTexts("ops", "first", "does not wait", "last")
}

func TestSessionsAreBoundedForEachUserAndEachReplica(t *testing.T) {
	t.Parallel()
	w := start(t, `limits: {sessions: 3, user_sessions: 2}`)
	for _, name := range []string{"ann", "ann"} {
		w.as(name).live().next()
	}
	_, r := w.as("ann").dial(api + "/live")
	r.expectBusy(429, "too_many_sessions")
	last := w.as("bob").live()
	last.next()
	_, r = w.as("cat").dial(api + "/live")
	r.expectBusy(503, "overloaded")
	must(t, last.conn.CloseNow())
	w.awaitMetric(2, "postern_presence_leases")
	w.as("cat").live().next()
}

func TestIdentityChecksAreBounded(t *testing.T) {
	t.Parallel()
	w := start(t, `limits: {identity_checks: 1}`)
	var inFlight, overlaps atomic.Int64
	answer := make(chan struct{})
	w.chat.Wrap(func(api http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/api/me" {
				overlaps.Add(inFlight.Add(1) - 1)
				<-answer
				inFlight.Add(-1)
			}
			api.ServeHTTP(rw, r)
		})
	})
	replies := make(chan *reply, 100)
	for _, name := range series("user", 100) {
		go func() { replies <- w.as(name).post("ops", "hello", async) }()
	}
	first := <-replies
	close(answer)
	first.expectBusy(503, "identity_unavailable")
	for range 99 {
		if r := <-replies; r.status != 202 {
			r.expectBusy(503, "identity_unavailable")
		}
	}
	equal(t, "checks that overlapped", overlaps.Load(), 0)
}

func TestBodiesThatAreArrivingAreBounded(t *testing.T) {
	t.Parallel()
	w := start(t, `limits: {body: 100KiB, buffer: 100KiB}`)
	ann, text := w.as("ann"), strings.Repeat("x", 60<<10)
	// The two race for the buffer. If the slow one loses it holds nothing, so each try has a new one.
	eventuallyEqual(t, "a large post beside a slow one", func() string {
		body, feed := io.Pipe()
		slow := inBackground(func() *reply {
			return ann.post("ops", "", func(r *http.Request) { r.Body, r.ContentLength = body, -1 })
		})
		_, _ = fmt.Fprintf(feed, `{"text": "%s`, text)
		ann.post("ops", "a small one is always taken").expect(201)
		code := ann.post("ops", text).json("code")
		ann.post("ops", "even after a refusal").expect(201)
		_, _ = io.WriteString(feed, `"}`)
		must(t, feed.Close())
		slow()
		return code
	}, "overloaded")
	eventuallyEqual(t, "the next large post", func() int { return ann.post("ops", text).status }, 201)
}

func (w *world) configureValkey(setting, value string) {
	w.t.Helper()
	must(w.t, w.valkey.Nodes[0].Run(w.t.Context(), "CONFIG", "SET", setting, value))
}

func TestAFullValkeyRefusesNewPostsWhileTheBacklogDrains(t *testing.T) {
	t.Parallel()
	w := start(t, dedupe)
	w.chat.SetMembers("ops", "ann", "bob")
	w.misbehave(script{"m2": {{Status: 429}, storedThen504}})
	ann := w.as("ann").signIn()
	w.stopBackend()
	ids := ann.enqueueAll("ops", series("m", 20)...)
	w.configureValkey("maxmemory", "1")
	ann.post("ops", "refused", async).expectBusy(503, "store_full")
	equal(t, "a repeat", ann.enqueue("ops", "m1", key("m1")), ids[0])

	w.startBackend()
	w.awaitTexts("ops", series("m", 20)...)
	equal(t, "bob's rows", eventIDs(w.as("bob").awaitRows(20)), series("m", 20))
	ann.post("ops", "m1", key("m1")).expect(201)
	ann.post("ops", "refused").expectBusy(503, "store_full")
	w.configureValkey("maxmemory", "0")
	ann.post("ops", "last").expect(201)
}

func TestRefusedPostsCannotFillValkey(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.SetMembers("ops", "ann")
	w.configureValkey("maxmemory", "12mb")
	eve, text := w.as("eve"), strings.Repeat("x", 200_000)
	eventually(t, "Valkey is half full", func() bool {
		eve.post("ops", text).expect(403)
		return w.metric("postern_valkey_memory_ratio") > 0.5
	})
	for range 35 {
		eve.post("ops", text).expect(403)
	}
	w.as("ann").post("ops", "hello").expect(201)
}

func TestStartUpRefusesAValkeyThatCanLosePosts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.idleReplica()
	for _, c := range []struct{ setting, unsafe, safe string }{
		{"maxmemory-policy", "allkeys-lru", "noeviction"},
		{"maxmemory-policy", "volatile-ttl", "noeviction"},
		{"appendfsync", "everysec", "always"},
		{"no-appendfsync-on-rewrite", "yes", "no"},
	} {
		w.configureValkey(c.setting, c.unsafe)
		r.expectRefusal("CONFIG SET " + c.setting + " " + c.safe)
		w.configureValkey(c.setting, c.safe)
	}
	w.configureValkey("appendonly", "no")
	r.expectRefusal("CONFIG SET appendonly yes")
	r.run(`valkey: {durability: none}`)
}

func TestOneSendersRepeatsCannotTakeEveryWaitingPlace(t *testing.T) {
	t.Parallel()
	w := start(t, `{limits: {waiting: 502, sender_queue: 1}, delivery: {wait: 60s, timeout: 60s}}`)
	answer := make(chan struct{})
	defer close(answer)
	w.misbehave(script{"first": {{Block: answer}}})
	ann, statuses := w.as("ann").signIn(), make(chan int, 502)
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for range cap(statuses) {
		callers.Go(func() { statuses <- ann.post("ops", "first", key("1")).status })
	}
	equal(t, "the first answer", <-statuses, 429)
	w.as("bob").post("other", "hello").expect(201)
}
