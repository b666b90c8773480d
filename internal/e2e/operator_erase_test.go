package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/internal/admin"
	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/testbed"
)

// keysNaming returns the keys in whose name or value some text occurs.
func (w *world) keysNaming(text string) (found []string) {
	w.t.Helper()
	reads := map[string][]string{
		"string": {"GET"}, "hash": {"HGETALL"}, "set": {"SMEMBERS"}, "list": {"LRANGE", "0", "-1"}, "zset": {"ZRANGE", "0", "-1"}, "stream": {"XRANGE", "-", "+"},
	}
	client, ctx := w.valkey.Client(w.t), w.t.Context()
	for _, node := range client.Nodes() {
		keys, err := node.Do(ctx, node.B().Keys().Pattern("*").Build()).AsStrSlice()
		must(w.t, err)
		for _, key := range keys {
			kind, err := client.Do(ctx, client.B().Type().Key(key).Build()).ToString()
			if must(w.t, err); kind == "none" {
				continue
			}
			value, _ := client.Do(ctx, client.B().Arbitrary(reads[kind][0]).Keys(key).Args(reads[kind][1:]...).Build()).ToAny()
			if strings.Contains(fmt.Sprint(key, value), text) {
				found = append(found, key)
			}
		}
	}
	return found
}

func (r *replica) eraseAs(body string) admin.Erased {
	r.world.t.Helper()
	return decodeReply[admin.Erased](r.admin("POST", "/api/erase", body).expect(http.StatusOK))
}

func TestOperatorErasesEveryTraceOfAUserOrARoom(t *testing.T) {
	t.Parallel()
	for _, topology := range []testbed.Topology{testbed.Single, testbed.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			w := newWorldOn(t, testbed.ValkeyWith(t, testbed.ValkeyOptions{Topology: topology}))
			w.addReplica(fmt.Sprintf("push: {url: %q, secret: whsec_%s, after: 1h}", w.chat.URL(), strings.Repeat("A", 32)))
			mallory, bob := w.as("mallory"), w.as("bob")
			for _, room := range []string{"ward-seven", "lounge"} {
				w.chat.SetMembers(room, "mallory", "bob")
			}
			mallory.post("ward-seven", "1").expect(201)
			bob.post("ward-seven", "2").expect(201)
			mallory.post("ward-seven", "3").expect(201)
			rows := bob.awaitRows(3)
			mallory.do("POST", api+"/inbox/ack", `{"device":"d","cursor":"`+mallory.awaitRows(3)[0].Cursor+`"}`).expect(204)
			w.answerPosts("refused", 403)
			mallory.post("lounge", "refused").expect(403)
			w.operate("drain")

			mend := w.answerMembers(http.StatusServiceUnavailable)
			mallory.post("ward-seven", "4").expect(201)
			bob.post("ward-seven", "5").expect(201)
			w.answerPosts("throttled", 429)
			mallory.enqueue("lounge", "throttled")
			w.awaitList("stuck", 1)

			want := admin.Erased{QueuedPosts: 1, EndedPosts: 4, Fanouts: 1, MemberLists: 1, Rows: 6, Acknowledgements: 1, Identities: 1}
			equal(t, "the dry run", w.eraseAs(`{"user":"mallory","dry_run":true}`), want)
			mentions(t, w.operate("erase", "--user=mallory"), "Nothing was erased")
			equal(t, "the erasure", w.eraseAs(`{"user":"mallory"}`), want)
			equal(t, "keys that name the user", w.keysNaming("mallory"), nil)
			equal(t, "what is left", w.eraseAs(`{"user":"mallory","dry_run":true}`), admin.Erased{})

			w.chat.SetMembers("ward-seven", "bob")
			mend()
			equal(t, "the others' rows", eventIDs(bob.awaitRows(2)), []string{"m2", "m5"})
			for _, r := range rows {
				equal(t, "a reset after "+r.EventID, bob.inbox("after="+r.Cursor).Reset, false)
			}
			equal(t, "the page after an erased row", eventIDs(bob.inbox("after="+rows[2].Cursor).Rows), []string{"m5"})

			w.answerMembers(http.StatusServiceUnavailable)
			bob.post("ward-seven", "6").expect(201)
			bob.enqueue("ward-seven", "throttled")
			w.operate("erase", "--room=ward-seven", "--yes")
			equal(t, "keys that name the room", w.keysNaming("ward-seven"), nil)
			mend()
			bob.post("ward-seven", "7").expect(201)
			equal(t, "rows after the erasure", eventIDs(bob.awaitRows(1)), []string{"m7"})
			w.operate("drain")
			mentions(t, w.logs(), "action=erase")
		})
	}
}

func TestOperatorErasureCostsOtherMembersNoRow(t *testing.T) {
	t.Parallel()
	w := start(t)
	members := []string{"alice", "mallory"}
	for i := range 40 {
		members = append(members, fmt.Sprint("user", i))
	}
	w.chat.SetMembers("ops", members...)
	var posting sync.WaitGroup
	done := make(chan struct{})
	for _, sender := range members[:2] {
		posting.Go(func() {
			for range 60 {
				w.as(sender).post("ops", "hello")
			}
		})
	}
	go func() { posting.Wait(); close(done) }()
	for busy := true; busy; {
		select {
		case <-done:
			busy = false
		default:
		}
		w.eraseAs(`{"user":"mallory"}`)
	}
	var want []string
	for _, m := range slices.DeleteFunc(w.chat.Messages("ops"), func(m chat.Message) bool { return m.User != "alice" }) {
		want = append(want, m.ID)
	}
	w.operate("drain")
	for _, member := range members[2:] {
		equal(t, member+"'s rows", eventIDs(w.as(member).awaitRows(60)), want)
	}
}

func TestOperatorErasureLeavesAHalfWrittenFanoutAloneAndSaysSo(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.SetMembers("ops", "mallory", "bob")
	// A key of the wrong type fails the write of bob's row, after the batch has been fixed.
	client := w.valkey.Client(t)
	mark := store.ShardOf("bob").Key("watermark:ops")
	must(t, client.Do(t.Context(), client.B().Sadd().Key(mark).Member("in the way").Build()).Error())
	w.as("mallory").post("ops", "one").expect(201)
	eventually(t, "the fan-out has failed", func() bool { return strings.Contains(w.logs(), "a fan-out failed") })

	mentions(t, w.admin("POST", "/api/erase", `{"user":"mallory"}`).expect(http.StatusConflict).body, "not complete, so repeat it")
	must(t, client.Do(t.Context(), client.B().Del().Key(mark).Build()).Error())
	w.as("bob").awaitRows(1)
	w.eraseAs(`{"user":"mallory"}`)
	equal(t, "keys that name the user", w.keysNaming("mallory"), nil)
}
