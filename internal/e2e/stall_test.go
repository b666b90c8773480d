package e2e

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/chat"
)

// throttled asks for a pause that outlasts any test.
var throttled = chat.Fault{Status: 429, Header: http.Header{"Retry-After": {"3600"}}}

// mistreat gives each of a user's posts a fault, until the function that it returns is called.
func (w *world) mistreat(user string, fault chat.Fault) (relent func()) {
	w.chat.OnPost(func(p chat.Post) chat.Fault {
		if p.User == user {
			return fault
		}
		return chat.Fault{}
	})
	return func() { w.chat.OnPost(nil) }
}

func TestABacklogIsPacedByTheBackendsRateLimit(t *testing.T) {
	t.Parallel()
	for name, limited := range map[string]chat.Fault{
		"header": {Status: 429, Header: http.Header{"Retry-After": {"0.15"}}},
		"body":   {Status: 429, Body: `{"retry_after_ms": 150}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, `routes: [{name: post, retry_delay: {from: "json:retry_after_ms", unit: ms}}]`)
			var mu sync.Mutex
			var taken, early int
			var closedUntil time.Time
			w.chat.OnPost(func(chat.Post) chat.Fault {
				mu.Lock()
				defer mu.Unlock()
				if time.Now().Before(closedUntil) {
					early++
				}
				if taken++; taken%25 == 0 {
					closedUntil = time.Now().Add(150 * time.Millisecond)
					return limited
				}
				return chat.Fault{}
			})
			ann := w.as("ann").signIn()
			w.stopBackend()
			ann.enqueueAll("ops", series("m", 200)...)
			w.startBackend()
			w.awaitTexts("ops", series("m", 200)...)
			mu.Lock()
			defer mu.Unlock()
			equal(t, "attempts, and those that came too soon", []int{taken, early}, []int{208, 0})
		})
	}
}

func TestASenderWhoHoldsUpARoomStepsAsideInOrder(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]chat.Fault{"throttled": {Status: 429}, "failing": lostThen500} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, dedupe, `delivery: {max_stall: 300ms, max_attempts: 100000}`)
			w.chat.SetMembers("ops", "ann", "bob")
			relent := w.mistreat("ann", fault)
			ann, bob := w.as("ann"), w.as("bob")
			ann.enqueueAll("ops", "a1", "a2")
			began := time.Now()
			bob.enqueueAll("ops", "b1")
			ann.enqueueAll("ops", "a3")
			bob.enqueueAll("ops", "b2")
			w.awaitTexts("ops", "b1", "b2")
			if waited := time.Since(began); waited < 290*time.Millisecond {
				t.Errorf("ann was overtaken after only %v", waited)
			}
			relent()
			w.awaitTexts("ops", "b1", "b2", "a1", "a2", "a3")
			equal(t, "bob's rows", eventIDs(bob.awaitRows(5)), w.messageIDs("ops"))
		})
	}
}

func TestALongRetryAfterHoldsUpOnlyItsSender(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {max_stall: 200ms}`)
	attempts := w.misbehave(script{"a1": {throttled}})
	w.as("ann").enqueueAll("ops", "a1", "a2")
	for _, text := range series("b", 3) {
		w.as("bob").post("ops", text).expect(201)
	}
	equal(t, "ann's attempts", []int{attempts("a1"), attempts("a2")}, []int{1, 0})
}

func TestASenderWhosePostsTimeOutStepsAside(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {timeout: 2s, max_stall: 1s, backoff: 200ms}`)
	ann, bob := w.as("ann").signIn(), w.as("bob").signIn()
	w.misbehave(script{"a1": {{Block: make(chan struct{})}}})
	w.stopBackend()
	ann.enqueueAll("ops", "a1", "a2")
	bob.enqueueAll("ops", "b1")
	w.startBackend()
	w.awaitTexts("ops", "b1", "a2")
}

func TestWithMaxStallNeverNobodyIsOvertaken(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {max_stall: never}`)
	w.misbehave(script{"a1": slices.Repeat([]chat.Fault{{Status: 429}}, 10)})
	w.as("ann").enqueue("ops", "a1")
	w.as("bob").enqueue("ops", "b1")
	w.awaitTexts("ops", "a1", "b1")
}

func TestAFailedPostBlocksItsRoomUntilItsSenderActs(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {on_failure: block}`)
	w.misbehave(script{"repeat": {{Status: 400}}, "retry": {lostThen500}, "withdraw": {{Status: 400}}})
	ann, bob := w.as("ann"), w.as("bob")
	for _, c := range []struct {
		room, state string
		act         func(id string)
		want        []string
	}{
		{"repeat", "failed", func(string) { ann.post("repeat", "repeat", key("k")).expect(201) }, []string{"repeat", "next"}},
		{"retry", "unknown", func(id string) { ann.do("POST", api+"/messages/"+id+"/retry", "").expect(202) }, []string{"retry", "next"}},
		{"withdraw", "failed", func(id string) { ann.do("DELETE", api+"/messages/"+id, "").expect(200) }, []string{"next"}},
	} {
		first := ann.post(c.room, c.room, key("k"))
		equal(t, "the first post", first.state(), c.state)
		equal(t, "the post behind it", bob.post(c.room, "next", header("Prefer", "wait=1")).state(), "queued")
		c.act(first.id())
		w.awaitTexts(c.room, c.want...)
	}
}

func TestAStrangerCannotBlockARoom(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {on_failure: block}`)
	w.chat.SetMembers("ops", "ann")
	ann := w.as("ann")
	ann.post("ops", "one").expect(201)
	ann.awaitRows(1)
	w.as("eve").post("ops", "mine").expect(403)
	ann.post("ops", "two").expect(201)
}

func TestOneSlowOrBrokenRoomDelaysNoOther(t *testing.T) {
	t.Parallel()
	// Any pause that reached the good room would outlast the test.
	w := start(t, `delivery: {backoff: 1h, timeout: 1h, concurrency: 2}`)
	faults := map[string]chat.Fault{"slow": {Block: make(chan struct{})}, "broken": lostThen500, "throttled": throttled}
	w.chat.OnPost(func(p chat.Post) chat.Fault { return faults[p.Room] })
	w.chat.SetMembers("good", "bot", "ann")
	bot := w.as("bot")
	for room := range faults {
		bot.enqueueAll(room, series(room, 10)...)
	}
	w.awaitMetric(1, "postern_posts_ended_total", `state="unknown"`)
	for range 10 {
		bot.post("good", "hello").expect(201)
	}
	w.as("ann").awaitRows(10)
	w.awaitPosts(13)
}

func TestALongBacklogTakesTurnsWithOtherRooms(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {concurrency: 1}`)
	ann := w.as("ann").signIn()
	w.stopBackend()
	ann.enqueueAll("long", series("m", 30)...)
	var served atomic.Bool
	w.chat.OnPost(func(p chat.Post) chat.Fault {
		if served.CompareAndSwap(false, p.Room == "short"); !served.Load() {
			return chat.Fault{Delay: 200 * time.Millisecond}
		}
		return chat.Fault{}
	})
	w.startBackend()
	must(t, w.chat.Await(t.Context(), "long", 1))
	ann.post("short", "hello").expect(201)
	w.awaitTexts("long", series("m", 30)...)
	if id := w.messageIDs("short")[0]; id == "m31" {
		t.Error("the short room waited for all of the long one")
	}
}

func TestAHugeRoomsFanoutDelaysNeitherItsPostsNorOtherRooms(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.SetMembers("huge", append(series("user", 3000), "ann")...)
	w.chat.SetMembers("small", "ann", "bob")
	listed := make(chan struct{})
	w.chat.Wrap(func(api http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/api/rooms/huge/members" {
				select {
				case <-listed:
				case <-r.Context().Done():
				}
			}
			api.ServeHTTP(rw, r)
		})
	})
	for range 3 {
		w.as("ann").post("huge", "hello").expect(201)
		w.as("ann").post("small", "hello").expect(201)
	}
	w.as("bob").awaitRows(3)
	close(listed)
	equal(t, "a member's rows", eventIDs(w.as("user3000").awaitRows(3)), w.messageIDs("huge"))
}
