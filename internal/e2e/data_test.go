package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/testbed"
)

const newSecret = "another secret, also of thirty-two characters"

// expectRefusal ends the test unless the replica refuses to start, and says so in these words.
func (r *replica) expectRefusal(words string, layers ...string) {
	r.world.t.Helper()
	if err := r.launch(layers...); err == nil || !strings.Contains(err.Error(), words) {
		r.world.t.Fatalf("start-up gave %v, want an error with %q", err, words)
	}
}

// askValkey runs a command whose reply is a string, a number or a list of those.
func (w *world) askValkey(command string, args ...string) []string {
	w.t.Helper()
	reply, err := w.valkey.Nodes[0].Do(w.t.Context(), command, args...)
	must(w.t, err)
	return store.Strings(reply)
}

func TestEverythingStoredHasALifetime(t *testing.T) {
	t.Parallel()
	w := start(t, lookupBy(byKey), `{delivery: {remember: 1s, expire_after: 3s, max_stall: 50ms}, inbox: {retention: 2s},
		identity: {ttl: 1s, stale: 1s}, presence: {lease: 2s}}`)
	w.chat.SetMembers("ops", "ann", "bob", "never-reads")
	w.misbehave(script{"unknown": {lostThen500}, "failed": {{Status: 400}}, "expired": {throttled}})
	ann, bob := w.as("ann"), w.as("bob")
	socket := bob.live()
	socket.next()
	ann.do("POST", api+"/live/ticket", "").expect(200)
	ids := ann.enqueueAll("ops", "delivered", "unknown", "failed", "expired", "withdrawn")
	ann.do("DELETE", api+"/messages/"+ids[4], "")
	bob.enqueue("ops", "overtakes")
	bob.do("POST", api+"/inbox/ack", `{"device": "phone", "cursor": "`+bob.inbox("").Cursor+`"}`).expect(204)
	w.awaitMetric(6, "postern_posts_ended_total")
	_ = socket.conn.CloseNow()

	// These exist once, or once for each shard, whatever the traffic. The others outlive the test, and must say when they go.
	fixed := regexp.MustCompile(`^postern:\{..\}:(meta|reports|stamp|touch|events:position)$`)
	slow := regexp.MustCompile(`^postern:\{..\}:(route|stall|ticket):`)
	eventuallyEqual(t, "the keys that are left", func() []string {
		return slices.DeleteFunc(w.askValkey("KEYS", "*"), func(key string) bool {
			return fixed.MatchString(key) || slow.MatchString(key) && w.askValkey("TTL", key)[0] != "-1"
		})
	}, nil)
}

func TestAnInboxThatIsNeverReadLevelsOff(t *testing.T) {
	t.Parallel()
	w := start(t, `inbox: {max_rows: 10}`)
	w.chat.SetMembers("ops", "ann", "bob")
	w.as("ann").enqueueAll("ops", series("m", 60)...)
	w.awaitMetric(120, "postern_inbox_rows_total")
	inboxes := w.askValkey("KEYS", store.KeyPattern("inbox:"))
	equal(t, "inboxes", len(inboxes), 2)
	for _, inbox := range inboxes {
		if length := store.Atoi(w.askValkey("LLEN", inbox)[0]); length > 11 {
			t.Errorf("%s holds %d items", inbox, length)
		}
	}
	equal(t, "bob's rows", eventIDs(w.as("bob").awaitRows(10)), series("m", 60)[50:])
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.stop()
	newer := store.Itoa(store.Format + 1)
	w.askValkey("HSET", store.MetaKey, "format", newer)
	before := w.askValkey("DEBUG", "DIGEST")
	w.expectRefusal("holds data of format " + newer)
	equal(t, "Valkey's digest", w.askValkey("DEBUG", "DIGEST"), before)
}

// leaveBacklog delivers one post, queues two more, and stops Postern. The backend is up again afterwards.
func (w *world) leaveBacklog() {
	w.t.Helper()
	w.as("ann").post("ops", "m1", key("m1")).expect(201)
	w.stopBackend()
	w.as("ann").enqueueAll("ops", "m2", "m3")
	w.stop()
	w.startBackend()
}

func TestAWrongSecretStopsStartUpAndFailsNoPost(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.leaveBacklog()
	w.expectRefusal("sealed under another secret", `secrets: ["`+newSecret+`"]`)
	w.run()
	w.awaitTexts("ops", series("m", 3)...)
}

func TestARotationKeepsPostsKeysAndReplies(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.leaveBacklog()
	w.run(`secrets: ["` + newSecret + `", "` + baseSecret + `"]`)
	ann := w.as("ann")
	for _, text := range series("m", 4) {
		equal(t, "the reply", ann.post("ops", text, key(text)).expect(201).json("id"), text)
	}
	ann.post("ops", "other words", key("m1")).expectProblem(422, "key_reused")
	w.stop()
	w.expectRefusal("Keep it listed until", `secrets: ["`+newSecret+`"]`)
}

func TestAnOldSecretCanBeDroppedOnceNothingNeedsIt(t *testing.T) {
	t.Parallel()
	w := start(t, `delivery: {expire_after: 100ms, remember: 100ms}`)
	w.stop()
	w.run(`secrets: ["` + newSecret + `", "` + baseSecret + `"]`)
	w.stop()
	eventually(t, "Postern starts", func() bool { return w.launch(`{secrets: ["`+newSecret+`"], delivery: {expire_after: 1h}}`) == nil })
	w.awaitReady()
	w.as("ann").post("ops", "hello").expect(201)
}

func TestAReplicaThatLacksASecretLeavesThePostForOneThatHasIt(t *testing.T) {
	t.Parallel()
	w := start(t)
	rotated := `secrets: ["` + newSecret + `", "` + baseSecret + `"]`
	ahead := w.addReplica(rotated)
	ahead.as("ann").signIn()
	w.stopBackend()
	ahead.as("ann").enqueue("ops", "one")
	ahead.stop()
	w.startBackend()
	eventually(t, "the replica complains", func() bool { return strings.Contains(w.logs(), "cannot be read, and will wait") })
	ahead.run(rotated)
	w.awaitTexts("ops", "one")
}

func TestAfterARestoreEveryQueuedPostIsUnsure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		layer         string
		states, texts []string
	}{
		"dedupe":  {dedupe, []string{"delivered", "delivered"}, []string{"sent since", "not sent"}},
		"lookup":  {lookupBy(byKey), []string{"delivered", "unknown"}, []string{"sent since"}},
		"neither": {"{}", []string{"unknown", "unknown"}, []string{"sent since"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, c.layer)
			w.as("ann").signIn()
			w.stopBackend()
			ids := w.as("ann").enqueueAll("ops", "sent since", "not sent")
			w.stop()
			w.startBackend()
			// Valkey is now as the backup would be, and the backend gets what the lost Postern sent it.
			send(t, "POST", w.chat.URL()+"/api/rooms/ops/messages", `{"text": "sent since"}`, key("sent since"),
				header("Authorization", "Bearer "+chat.Token("ann"))).expect(201)

			binary, err := testbed.PosternBinary()
			must(t, err)
			file := filepath.Join(t.TempDir(), "postern.yaml")
			must(t, os.WriteFile(file, []byte(w.yaml()), 0o600))
			said, err := exec.CommandContext(t.Context(), binary, "restored", "--config", file).Output()
			must(t, err)
			equal(t, "what it said", string(said), "2 queued posts are now unsure. Start Postern.\n")
			w.run()
			for i, id := range ids {
				w.as("ann").awaitState(id, c.states[i])
			}
			w.awaitTexts("ops", c.texts...)
		})
	}
}
