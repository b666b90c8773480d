package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/store"
)

// ageless keeps a fixture's data from growing old.
const ageless = `{delivery: {expire_after: 438000h, remember: 438000h}, inbox: {retention: 438000h},
	routes: [{name: post, backend_dedupe: {window: 438000h}}]}`

// TestThisBuildOpensEveryFormatWhole reads what earlier builds stored. If it fails, the format has changed:
// never write a fixture anew, but make the build read it. A new format's fixture is written by the first run.
func TestThisBuildOpensEveryFormatWhole(t *testing.T) {
	t.Parallel()
	for format := 1; format <= store.Format; format++ {
		file := fmt.Sprintf("testdata/format%d.txt", format)
		commands, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) && format == store.Format {
			writeFixture(t, file)
			t.Fatalf("%s has been written: commit it", file)
		}
		must(t, err)
		w := newWorld(t, dedupe, ageless)
		w.replay(string(commands))
		w.chat.SetMembers("ops", "ann", "bob")
		w.chat.SetMembers("ward", "cat")
		last := make(chan struct{}) // so that the solo post takes none of the event ids below
		w.misbehave(script{"solo": {{Block: last}}})
		w.addReplica()
		ann, bob := w.as("ann"), w.as("bob")

		w.awaitTexts("ops", "in flight", "queued", "on a route that is gone")
		equal(t, "the keys that were sent", w.chat.Messages("ops")[1].Key, "queued")
		equal(t, "a stored reply", ann.post("ops", "read", key("read")).expect(201).json("id"), "m1")
		ann.post("ops", "other words", key("read")).expectProblem(422, "key_reused")
		orphan := ann.receipt(ann.post("ops", "in flight", key("in flight")).expect(201).id())
		equal(t, "the attempts of the post that was in flight", orphan.Attempts, 2)

		describe := func(rows []row) (all []string) {
			for _, r := range rows {
				all = append(all, strings.TrimSpace(strings.Join([]string{r.Type, r.EventID, r.Key, r.Reason}, " ")))
			}
			return all
		}
		rows := ann.awaitRows(8)
		equal(t, "the sender's rows", describe(rows), []string{
			"message m1 read", "message m2 unread", "message.failed  failed refused", "message.unknown  unknown unconfirmed",
			"message m3 not fanned out", "message m1 in flight", "message m2 queued", "message m3 gone",
		})
		bob.awaitRows(6)
		page := bob.inbox("device=phone")
		equal(t, "the rows after the acknowledgement", eventIDs(page.Rows), []string{"m2", "m3", "m1", "m2", "m3"})
		equal(t, "reset", page.Reset, false)

		ann.post("ops", "unknown", key("unknown")).expectProblem(409, "outcome_unknown")
		for _, ended := range rows[2:4] {
			ann.do("POST", api+"/messages/"+ended.ID+"/retry", "").expect(202)
		}
		w.awaitTexts("ops", "in flight", "queued", "on a route that is gone", "failed", "unknown")
		close(last)
		w.awaitTexts("ward", "solo")
	}
}

func writeFixture(t *testing.T, file string) {
	t.Helper()
	w := start(t, dedupe, ageless, `{delivery: {max_attempts: 1},
		routes: [{name: gone, match: "POST /api/rooms/{room}/messages?gone=1", room: "path:room", event_id: "json:id", when_unsure: report},
		{name: post, where: {"query:gone": "^$"}}]}`)
	w.chat.SetMembers("ops", "ann", "bob")
	w.chat.SetMembers("ward", "cat")
	hang := chat.Fault{Block: make(chan struct{})}
	attempts := w.misbehave(script{"failed": {{Status: 400}}, "unknown": {lostThen500}, "in flight": {hang}, "solo": {hang}})
	ann, bob := w.as("ann"), w.as("bob")
	ann.enqueueAll("ops", "read", "unread", "failed", "unknown")
	ann.awaitRows(4)
	bob.do("POST", api+"/inbox/ack", `{"device": "phone", "cursor": "`+bob.awaitRows(2)[0].Cursor+`"}`).expect(204)

	w.chat.Wrap(failRoute(chat.RouteMembers, http.StatusServiceUnavailable))
	ann.enqueueAll("ops", "not fanned out", "in flight", "queued")
	ann.do("POST", "/api/rooms/ops/messages?gone=1", `{"text": "on a route that is gone"}`, async, key("gone")).expect(202)
	w.as("cat").enqueueAll("ward", "solo")
	eventually(t, "two posts are in flight", func() bool {
		return attempts("in flight") == 1 && attempts("solo") == 1 && len(w.askValkey("KEYS", store.KeyPattern("route:"))) == 2
	})
	must(t, os.MkdirAll("testdata", 0o750))
	must(t, os.WriteFile(file, []byte(w.dump()), 0o600))
}

// dump returns commands that rebuild Valkey's data without its lifetimes: one to a line, as quoted words between tabs.
// DUMP is not portable between Valkey and Redis.
func (w *world) dump() string {
	var text strings.Builder
	add := func(command, key string, args ...string) {
		text.WriteString(command + "\t" + strconv.Quote(key))
		for _, arg := range args {
			text.WriteString("\t" + strconv.QuoteToASCII(arg))
		}
		text.WriteString("\n")
	}
	for _, key := range slices.Sorted(slices.Values(w.askValkey("KEYS", "*"))) {
		switch kind := w.askValkey("TYPE", key)[0]; kind {
		case "none":
		case "string":
			add("SET", key, w.askValkey("GET", key)...)
		case "list":
			add("RPUSH", key, w.askValkey("LRANGE", key, "0", "-1")...)
		case "hash":
			for _, field := range w.askValkey("HKEYS", key) {
				add("HSET", key, field, w.askValkey("HGET", key, field)[0])
			}
		case "zset":
			for _, member := range w.askValkey("ZRANGE", key, "0", "-1") {
				score := w.askValkey("EVAL", "return redis.call('ZSCORE', KEYS[1], ARGV[1])", "1", key, member)[0]
				if strings.HasSuffix(key, ":due") { // so that no reader's clock matters
					score = "0"
				}
				add("ZADD", key, score, member)
			}
		case "stream":
			reply, err := w.valkey.Nodes[0].Do(w.t.Context(), "XRANGE", key, "-", "+")
			must(w.t, err)
			entries, _ := reply.ToArray()
			for _, entry := range entries {
				parts, _ := entry.ToArray()
				add("XADD", key, append(store.Strings(parts[0]), store.Strings(parts[1])...)...)
			}
		default:
			w.t.Fatalf("%s is a %s", key, kind)
		}
	}
	return text.String()
}

func (w *world) replay(commands string) {
	for line := range strings.Lines(commands) {
		words := strings.Split(strings.TrimSpace(line), "\t")
		for i := 1; i < len(words); i++ {
			var err error
			words[i], err = strconv.Unquote(words[i])
			must(w.t, err)
		}
		w.askValkey(words[0], words[1:]...)
	}
}
