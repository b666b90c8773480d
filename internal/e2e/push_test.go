package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/testbed"
)

const pushSecret = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE="

// A pushCall is one request to the webhook, whose signature was right.
type pushCall struct {
	id, body string
	at       time.Time
	Type     string
	Data     struct {
		User, Cursor string
		Count        int
		Rows         []row
	}
}

type pushHook struct {
	t     *testing.T
	url   string
	mu    sync.Mutex
	calls []pushCall
}

// servePushHook answers each call as answer does, or with 200 if that is nil.
func servePushHook(t *testing.T, answer http.HandlerFunc) *pushHook {
	h := &pushHook{t: t}
	verifier, err := standardwebhooks.NewWebhook(pushSecret)
	must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the replica stopped
		}
		call := pushCall{id: r.Header.Get("Webhook-Id"), body: string(body), at: time.Now()}
		if err := verifier.Verify(body, r.Header); err != nil || json.Unmarshal(body, &call) != nil || r.URL.Path != "/hook" {
			t.Errorf("a bad call to %s (%v): %s", r.URL, err, body)
		}
		h.mu.Lock()
		h.calls = append(h.calls, call)
		h.mu.Unlock()
		if answer != nil {
			answer(w, r)
		}
	}))
	t.Cleanup(server.Close)
	h.url = server.URL + "/hook?token=hook-token"
	return h
}

func (h *pushHook) config(after string) string {
	return fmt.Sprintf("push: {url: %q, secret: %s, after: %s}", h.url, pushSecret, after)
}

func (h *pushHook) all() []pushCall {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.calls)
}

// await returns the calls once there are at least n.
func (h *pushHook) await(n int) []pushCall {
	h.t.Helper()
	eventually(h.t, fmt.Sprintf("the webhook has had %d calls", n), func() bool { return len(h.all()) >= n })
	return h.all()
}

// counts waits until no user is in any push schedule, and returns each user's notices by their counts.
func (h *pushHook) counts(w *world) map[string][]int {
	h.t.Helper()
	client := w.valkey.Client(h.t)
	for shard := range store.Shard(store.Shards) {
		eventually(h.t, "the push schedule is empty", func() bool {
			n, err := client.Do(h.t.Context(), client.B().Exists().Key(shard.Key("push")).Build()).AsInt64()
			return err == nil && n == 0
		})
	}
	counts := map[string][]int{}
	for _, call := range h.all() {
		counts[call.Data.User] = append(counts[call.Data.User], call.Data.Count)
	}
	return counts
}

// holdPushes returns a world whose replica schedules pushes that will not come due.
// The function that it returns puts push.after at zero, and makes them due.
func holdPushes(t *testing.T, h *pushHook) (*world, func()) {
	w := start(t, h.config("1h"))
	return w, func() {
		must(t, w.server.Reload(w.config(h.config("0s"))))
		client := w.valkey.Client(t)
		for shard := range store.Shard(store.Shards) {
			key := shard.Key("push")
			must(t, client.Do(t.Context(), client.B().Zunionstore().Destination(key).Numkeys(1).Key(key).Weights(0).Build()).Error())
		}
	}
}

func ackPushed(u *user, device, cursor string) {
	u.do("POST", api+"/inbox/ack", fmt.Sprintf(`{"device": %q, "cursor": %q}`, device, cursor)).expect(204)
}

func TestPushWaitsAndCarriesOnlyReferences(t *testing.T) {
	t.Parallel()
	h := servePushHook(t, nil)
	w := start(t, h.config("1500ms"))
	w.chat.SetMembers("ops", "alice", "bob")
	w.as("bob").live().next() // being online is no acknowledgement

	// Bob's own message puts him in the schedule early. That must not hurry the notice of Alice's.
	w.as("bob").post("ops", "Where to?").expect(201)
	ackPushed(w.as("alice"), "phone", w.as("alice").awaitRows(1)[0].Cursor)
	time.Sleep(time.Second)
	w.as("alice").post("ops", "Divert to LIS").expect(201)
	want := w.as("bob").awaitRows(2)[1]

	h.counts(w)
	calls := slices.DeleteFunc(h.all(), func(c pushCall) bool { return c.Data.User != "bob" })
	equal(t, "Bob's calls", len(calls), 1)
	call := calls[0]
	equal(t, "the notice", []any{call.Type, call.Data.Count, call.Data.Cursor, call.Data.Rows}, []any{"inbox.unacknowledged", 1, want.Cursor, []row{want}})
	equal(t, "it came after push.after", call.at.Sub(want.At) >= 1500*time.Millisecond, true)
	equal(t, "it holds the text", strings.Contains(call.body, "LIS"), false)
}

func TestPushMergesABurstAndSkipsWhatIsOwnOrAcknowledged(t *testing.T) {
	t.Parallel()
	h := servePushHook(t, nil)
	w, release := holdPushes(t, h)
	w.chat.SetMembers("ops", "alice", "asleep", "halfway", "current")
	for i := range 30 {
		w.as("alice").post("ops", strconv.Itoa(i)).expect(201)
	}
	w.as("alice").awaitRows(30)
	rows := w.as("asleep").awaitRows(30)
	ackPushed(w.as("halfway"), "phone", w.as("halfway").awaitRows(30)[24].Cursor)
	current := w.as("current").awaitRows(30)
	ackPushed(w.as("current"), "laptop", current[0].Cursor)
	ackPushed(w.as("current"), "phone", current[29].Cursor)

	release()
	equal(t, "the notices", h.counts(w), map[string][]int{"asleep": {30}, "halfway": {5}})
	for _, call := range h.all() {
		if call.Data.User == "asleep" {
			equal(t, "the newest rows", call.Data.Rows, rows[10:])
		}
	}

	w.as("alice").post("ops", "one more").expect(201)
	h.await(5)
	equal(t, "no row is told of twice", h.counts(w), map[string][]int{"asleep": {30, 1}, "halfway": {5, 1}, "current": {1}})
}

func TestPushTellsASenderOfAFailedPost(t *testing.T) {
	t.Parallel()
	h := servePushHook(t, nil)
	w := start(t, h.config("0s"))
	w.chat.SetMembers("ops", "bob")
	id := w.as("alice").enqueue("ops", "not a member")
	call := h.await(1)[0]
	equal(t, "the notice", []string{call.Data.User, call.Data.Rows[0].Type, call.Data.Rows[0].ID}, []string{"alice", "message.failed", id})
}

func TestPushRetriesTheSameNoticeOnAnotherReplicaAfterACrashOfValkey(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	h := servePushHook(t, func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect) // to follow it fails the test
		}
	})
	w := start(t, h.config("0s"))
	w.chat.SetMembers("ops", "alice", "bob")
	w.as("alice").post("ops", "first").expect(201)
	first := h.await(1)[0]
	w.as("alice").post("ops", "second").expect(201)
	w.as("bob").awaitRows(2)
	h.await(2)
	w.stop()
	equal(t, "the log has the URL's token", strings.Contains(w.logs(), "hook-token"), false)
	w.valkey.Kill()
	must(t, w.valkey.Start(t.Context()))

	up.Store(true)
	next := w.addReplica()
	next.awaitMetric(2, "postern_pushes_total", `result="sent"`)
	calls := h.all()
	for _, call := range calls[:len(calls)-1] {
		equal(t, "a retry", []string{call.id, call.body}, []string{first.id, first.body})
	}
	last := calls[len(calls)-1]
	equal(t, "the next notice has a new id and the second row", []any{last.id != first.id, last.Data.Rows}, []any{true, next.as("bob").awaitRows(2)[1:]})
}

func TestPushObeysRetryAfterAndGivesUpOnceAcknowledged(t *testing.T) {
	t.Parallel()
	h := servePushHook(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	w := start(t, h.config("0s"))
	w.chat.SetMembers("ops", "alice", "bob")
	w.as("alice").post("ops", "hello").expect(201)
	calls := h.await(2)
	equal(t, "it waited", calls[1].at.Sub(calls[0].at) >= 2*time.Second, true)

	client := w.valkey.Client(t)
	for _, name := range []string{"push", "push:bob"} {
		life, err := client.Do(t.Context(), client.B().Pttl().Key(store.ShardOf("bob").Key(name)).Build()).AsInt64()
		must(t, err)
		equal(t, name+" has a lifetime", life > 0, true)
	}
	ackPushed(w.as("bob"), "phone", calls[0].Data.Cursor)
	h.counts(w)
}

func TestAHungWebhookDelaysNothingElse(t *testing.T) {
	t.Parallel()
	h := servePushHook(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	w := start(t, h.config("0s"))
	w.chat.SetMembers("ops", pushCrowd(100)...)
	w.as("u0").post("ops", "first").expect(201)
	h.await(64) // every slot is taken

	w.as("u0").post("ops", "second").expect(201)
	reader := w.as("u1")
	ackPushed(reader, "phone", reader.awaitRows(2)[1].Cursor)
	equal(t, "the calls that had to time out first", w.metric("postern_pushes_total"), 0)
}

func TestReplicasOnAClusterPushEachUserOnce(t *testing.T) {
	t.Parallel()
	h := servePushHook(t, nil)
	w := newWorldOn(t, testbed.ValkeyWith(t, testbed.ValkeyOptions{Topology: testbed.Cluster}), h.config("0s"))
	w.addReplica()
	w.addReplica()
	members, want := pushCrowd(200), map[string][]int{}
	for _, member := range members[1:] {
		want[member] = []int{1}
	}
	w.chat.SetMembers("ops", members...)
	w.as("u0").post("ops", "hello").expect(201)
	h.await(len(want))
	equal(t, "the notices", h.counts(w), want)
}

func TestWithoutPushNothingIsStoredForIt(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.SetMembers("ops", "alice", "bob")
	w.as("alice").post("ops", "hello").expect(201)
	w.as("bob").awaitRows(1)
	client := w.valkey.Client(t)
	keys, err := client.Do(t.Context(), client.B().Keys().Pattern(store.KeyPattern("push")).Build()).AsStrSlice()
	must(t, err)
	equal(t, "the keys", keys, nil)
}

func pushCrowd(n int) (users []string) {
	for i := range n {
		users = append(users, "u"+strconv.Itoa(i))
	}
	return users
}
