package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/chat"
)

func (r *replica) unknowns() int {
	return int(r.metric("postern_posts_ended_total", `state="unknown"`))
}

// queueInOutage stops the backend, and queues the texts in a room of each name, sent by whoever sender names.
func (w *world) queueInOutage(rooms []string, sender func(room string) string, texts ...string) {
	w.t.Helper()
	for _, room := range rooms {
		w.as(sender(room)).signIn()
	}
	w.stopBackend()
	for _, room := range rooms {
		w.as(sender(room)).enqueueAll(room, texts...)
	}
}

func itsOwner(room string) string { return "owner-of-" + room }
func oneBot(string) string        { return "bot" }

func TestWhileTheProbeFailsNoPostIsRisked(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {max_attempts: 1}`)
	ann := w.as("ann").signIn()
	w.chat.Wrap(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusBadGateway) })
	})
	w.awaitMetric(0, "postern_backend_up")
	ann.enqueueAll("ops", series("m", 10)...)
	probes := w.chat.Requests(chat.RoutePing)
	eventually(t, "two more probes", func() bool { return w.chat.Requests(chat.RoutePing) >= probes+2 })
	w.awaitPosts(0)
	w.chat.Wrap(nil)
	w.awaitTexts("ops", series("m", 10)...)
}

func TestARefusalWhileTheProbeFailsEndsNoLookupAndNoFanout(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]string{"lookup": "/messages", "members": "/members"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, lookupBy(byKey))
			w.chat.SetMembers("ops", "ann", "bob")
			w.misbehave(script{"one": {storedThen504}})
			var noDatabase atomic.Bool
			w.chat.Wrap(func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
					switch {
					case r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, route):
						noDatabase.Store(true)
						rw.WriteHeader(http.StatusUnauthorized)
					case noDatabase.Load():
						rw.WriteHeader(http.StatusInternalServerError)
					default:
						next.ServeHTTP(rw, r)
					}
				})
			})
			w.as("ann").enqueue("ops", "one", key("1"))
			w.awaitMetric(0, "postern_backend_up")
			w.chat.Wrap(nil)
			w.awaitFanout()
			equal(t, "bob's rows", w.rowsOf("bob"), []string{"m1"})
			equal(t, "unknown posts", w.unknowns(), 0)
		})
	}
}

func TestACrowdOfFailuresIsAnOutageAndSparesTheBacklog(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {backoff: 1s to 1h}`)
	rooms := series("room", 20)
	w.queueInOutage(rooms, itsOwner, series("m", 5)...)
	w.chat.OnPost(func(chat.Post) chat.Fault { return lostThen500 })
	w.startBackend()
	eventually(t, "an outage, though the probe passes", func() bool { return w.unknowns() >= 5 && w.metric("postern_backend_up") == 0 })
	w.chat.OnPost(nil)
	w.awaitMetric(100, "postern_posts_ended_total")
	if n := w.unknowns(); n > 12 || w.chat.Stored() != 100-n {
		t.Errorf("of 100 posts, %d are unknown and %d stored", n, w.chat.Stored())
	}
}

func TestNoOneUserCausesAnOutage(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {backoff: 1h}`)
	w.mistreat("eve", chat.Fault{Status: 503})
	for i, room := range series("room", 20) {
		w.chat.Grant(room, "eve")
		w.withToken(room).enqueue(room, "hello")
		w.awaitMetric(float64(i+1), "postern_attempts_total")
	}
	w.as("ann").post("ops", "hello").expect(201)
	equal(t, "postern_backend_up", w.metric("postern_backend_up"), 1)
}

func TestABackendThatFailsEveryPostDoesNotUseUpALoneSendersBacklog(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {backoff: 1h}`)
	w.queueInOutage(series("room", 30), oneBot, "m1", "m2")
	w.mistreat("bot", lostThen500)
	w.startBackend()
	eventually(t, "five posts have failed", func() bool { return w.unknowns() >= 5 })
	w.as("ann").post("ops", "hello").expect(201) // it waits behind every room that is due
	if n := w.unknowns(); n > 15 {
		t.Errorf("%d of 60 posts are unknown", n)
	}
}

func TestABacklogRampsUpAfterAnOutageOrARestart(t *testing.T) {
	t.Parallel()
	for _, cause := range []string{"outage", "restart"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			w := start(t, `delivery: {concurrency: 12, timeout: 1h}`)
			w.queueInOutage(series("room", 40), oneBot, "hello")
			var inFlight atomic.Int64
			answer := make(chan struct{})
			w.chat.OnPost(func(chat.Post) chat.Fault {
				inFlight.Add(1)
				return chat.Fault{Block: answer}
			})
			if cause == "restart" {
				w.stop()
				w.startBackend()
				w.run()
			} else {
				w.startBackend()
			}
			eventually(t, "five attempts", func() bool { return inFlight.Load() >= 5 })
			probes := w.chat.Requests(chat.RoutePing)
			eventually(t, "another probe", func() bool { return w.chat.Requests(chat.RoutePing) > probes })
			equal(t, "attempts before any has succeeded", inFlight.Load(), 5)

			for range 20 {
				answer <- struct{}{}
				inFlight.Add(-1)
			}
			eventuallyEqual(t, "attempts in flight", inFlight.Load, 12)
			close(answer)
			w.awaitMetric(40, "postern_posts_ended_total", `state="delivered"`)
		})
	}
}

// A post that was marked only to wait would be unsure after a crash.
func TestNoPostIsMarkedBehindAFullWindow(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {concurrency: 1, timeout: 1h}`)
	ana, release := w.as("ana"), w.holdPosts()
	ana.enqueue("ops", "held")
	w.awaitPosts(1)
	id := ana.enqueue("other", "waiting")
	equal(t, "its state", ana.receipt(id).State, "queued")
	release()
	ana.awaitState(id, "delivered")
}
