package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/store"
)

// rowsOf reads an inbox directly, which is quicker for thousands of users.
func (w *world) rowsOf(name string) (ids []string) {
	w.t.Helper()
	p, err := w.server.Inbox.Read(w.t.Context(), inbox.Query{User: name, Limit: inbox.MaxPage})
	must(w.t, err)
	for _, r := range p.Rows {
		ids = append(ids, r.EventID)
	}
	return ids
}

func (w *world) awaitFanout() {
	w.t.Helper()
	eventually(w.t, "fan-out is done", func() bool {
		stats, err := w.server.Outbox.Stats(w.t.Context())
		return err == nil && stats.Posts == 0 && stats.FanoutRooms == 0
	})
}

func TestAFanoutJobThatIsRunAgainMakesNoMoreRows(t *testing.T) {
	t.Parallel()
	w := start(t, `recipients: {headers: {Authorization: Bearer tok-service}}`)
	w.chat.SetMembers("ops", "service", "alice", "bob")
	var events []inbox.Event
	for i, id := range []string{"a", "b", "c"} {
		events = append(events, inbox.Event{Position: int64(i + 1), Room: "ops", Sender: "alice", EventID: id, At: store.Now()})
	}
	run := func(events []inbox.Event) int {
		progress, _ := w.server.Inbox.Fanout(t.Context(), "ops", events)
		return progress.Done
	}

	var racers sync.WaitGroup
	for range 4 {
		racers.Go(func() { run(events[:2]) })
	}
	racers.Wait()
	// As after a crash between the rows and the end of the job: the same events come again with a later one, and the room has changed.
	w.chat.SetMembers("ops", "service", "alice", "carol")
	equal(t, "events done", run(events), 2)
	equal(t, "events done", run(events[2:]), 1)
	run(events[:2]) // by a replica that was frozen all along

	equal(t, "the rows", [][]string{w.rowsOf("alice"), w.rowsOf("bob"), w.rowsOf("carol")}, [][]string{{"a", "b", "c"}, {"a", "b"}, {"c"}})
}

func TestAHugeRoomGetsOneRowEachThoughAPageFailsAndFanoutIsCutShort(t *testing.T) {
	t.Parallel()
	w := start(t, `recipients: {request: "GET /api/rooms/{room}/members?per_page=200", paging: {page: "query:page", first: 1, size: 200}}`)
	members := series("u", 10001)
	w.chat.SetMembers("ops", members...)
	allButOneShard := []string{"ACL", "SETUSER", "default", "resetkeys"}
	for shard := range store.Shard(store.Shards) {
		if shard != (store.ShardOf("ops")+1)%store.Shards {
			allButOneShard = append(allButOneShard, "~"+shard.Key("*"))
		}
	}
	var failed atomic.Bool
	w.intercept("/members", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("page") == "3" && !failed.Swap(true) {
			w.valkeyDo(allButOneShard...)
			rw.WriteHeader(http.StatusBadGateway)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.as("u1").post("ops", "hello").expect(201)
	eventually(t, "some rows are written", func() bool { return w.metric("postern_inbox_rows_total") > 0 })
	if written := w.metric("postern_inbox_rows_total"); written >= 10001 {
		t.Fatalf("fan-out was not cut short: %v rows", written)
	}
	w.stop()

	w.valkeyDo("ACL", "SETUSER", "default", "allkeys")
	w.chat.SetMembers("ops", append([]string{"newcomer"}, members[:5000]...)...)
	w.run()
	w.awaitFanout()
	client := w.valkey.Client(t)
	lengths := client.B().Eval().Script(`local count = {0, 0}
		for _, key in ipairs(redis.call('KEYS', '*:inbox:*')) do count = {count[1] + 1, count[2] + redis.call('LLEN', key)} end
		return count`).Numkeys(0).Build()
	counts, err := client.Do(t.Context(), lengths).AsIntSlice()
	must(t, err)
	equal(t, "inboxes and rows", counts, []int64{10001, 10001})
	equal(t, "the newcomer's rows", w.rowsOf("newcomer"), nil)
	equal(t, "posts sent", w.chat.Requests(chat.RoutePost), 1)
}

func TestMembersAreListedThroughEveryKindOfPaging(t *testing.T) {
	t.Parallel()
	members := series("u", 7)
	for name, c := range map[string]struct {
		paging string
		page   func(at int) (from, to int, next string)
	}{
		"pages from 0":      {`{page: "query:at"}`, func(at int) (int, int, string) { return 3 * at, 3*at + 3, "" }},
		"pages with a size": {`{page: "query:at", first: 1, size: 3}`, func(at int) (int, int, string) { return 3*at - 3, 3 * at, "" }},
		"offsets":           {`{offset: "query:at"}`, func(at int) (int, int, string) { return at, at + 2, "" }},
		"cursors, with an empty page": {`{cursor: "query:at", next: "json:next"}`, func(at int) (int, int, string) {
			return []int{0, 4, 4}[at], []int{4, 4, 7}[at], []string{"1", "2", ""}[at]
		}},
		"cursors that come round": {`{cursor: "query:at", next: "json:next"}`, func(at int) (int, int, string) {
			return 3 * at, 3*at + 3, strconv.Itoa((at + 1) % 3)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, `recipients: {users: "json:users", paging: `+c.paging+`}`)
			w.intercept("/members", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
				at, _ := strconv.Atoi(r.URL.Query().Get("at"))
				from, to, next := c.page(at)
				_ = json.NewEncoder(rw).Encode(map[string]any{"users": members[min(from, 7):min(to, 7)], "next": next})
			})
			w.as("u1").post("ops", "hello").expect(201)
			for _, name := range members {
				w.as(name).awaitRows(1)
			}
		})
	}
}

func TestAPageAfterTheLastEndsTheListButAnErrorDoesNot(t *testing.T) {
	t.Parallel()
	w := start(t, `recipients: {paging: {page: "query:page", first: 1}}`)
	for room, c := range map[string]struct {
		status int
		body   string
		rows   []string
	}{
		"missing":   {404, `{"detail": "Invalid page."}`, []string{"e"}},
		"null":      {200, `{"members": null}`, []string{"e"}},
		"forbidden": {403, `{"members": null}`, nil},
		"not-ok":    {200, `{"ok": false}`, nil},
	} {
		w.chat.SetMembers(room, room)
		w.treatPosts(chat.Fault{Status: 200, Body: `{"id": "e"}`})
		w.intercept("/members", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Get("page") == "1" {
				next.ServeHTTP(rw, r)
				return
			}
			rw.WriteHeader(c.status)
			_, _ = rw.Write([]byte(c.body))
		})
		w.as(room).post(room, "hello").expect(200)
		w.awaitFanout()
		equal(t, "the rows after a page that is "+room, w.rowsOf(room), c.rows)
	}
	equal(t, "fan-out failures", w.metric("postern_fanout_failures_total"), 2)
}

func TestAStopDoesNotWaitOutAMemberListsRateLimit(t *testing.T) {
	t.Parallel()
	w := start(t, `{recipients: {paging: {page: "query:page", first: 1}}, delivery: {timeout: 1h}}`)
	w.chat.SetMembers("ops", "ann", "bob")
	var throttled atomic.Bool
	w.intercept("/members", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("page") == "1" || throttled.Swap(true) {
			next.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Retry-After", "100")
		rw.WriteHeader(http.StatusTooManyRequests)
	})
	w.as("ann").post("ops", "hello").expect(201)
	eventually(t, "a page is throttled", throttled.Load)
	w.stop()
	equal(t, "rows, which only a wait could have made", w.addReplica().as("bob").inbox("").Rows, nil)
}

func TestTheReplyMayNameTheRecipients(t *testing.T) {
	t.Parallel()
	w := start(t, `recipients: {request: null, users: "json:to"}`)
	w.treatPosts(chat.Fault{Status: 200, Body: `{"id": "e", "to": ["bob", 9007199254740993, "bob"]}`})
	w.as("alice").post("ops", "hello").expect(200)
	w.awaitFanout()
	equal(t, "the rows", [][]string{w.rowsOf("bob"), w.rowsOf("9007199254740993")}, [][]string{{"e"}, {"e"}})
	equal(t, "member requests", w.chat.Requests(chat.RouteMembers), 0)
}

func TestFanoutUsesTheRoomThatTheReplyNames(t *testing.T) {
	t.Parallel()
	w := start(t, `routes: [{name: post, reply_room: "json:room"}]`)
	const room = "a/b?c#d"
	w.chat.SetMembers("alias", "alice", "carol")
	w.chat.SetMembers(room, "alice", "bob")
	w.treatPosts(chat.Fault{Status: 200, Body: `{"id": "e", "room": "` + room + `"}`})
	w.as("alice").post("alias", "hello").expect(200)
	w.awaitFanout()
	equal(t, "the row's room", w.as("bob").awaitRows(1)[0].Room, room)
	w.as("carol").awaitRows(0)
}

func TestMembersAreExactUnlessTheyAreCached(t *testing.T) {
	t.Parallel()
	for layer, want := range map[string][][]string{
		"":                            {{"m1"}, {"m2"}},
		"recipients: {cache_ttl: 1h}": {{"m1", "m2"}, nil},
	} {
		w := start(t, layer)
		for _, member := range []string{"bob", "carol"} {
			w.chat.SetMembers("ops", "alice", member)
			w.as("alice").post("ops", "hello").expect(201)
			w.awaitFanout()
		}
		equal(t, "the rows with "+layer, [][]string{w.rowsOf("bob"), w.rowsOf("carol")}, want)
	}
}

func TestWhenNobodyMayListMembersTheLastListServesOrTheOperatorIsTold(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice := w.as("alice")
	w.chat.SetMembers("known", "alice", "bob")
	w.chat.SetMembers("new", "alice", "bob")
	alice.post("known", "one").expect(201)
	w.awaitFanout()
	w.intercept("/members", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { rw.WriteHeader(http.StatusForbidden) })

	alice.post("known", "two").expect(201)
	unlisted := alice.post("new", "three").expect(201).id()
	w.awaitFanout()
	equal(t, "the rows", w.rowsOf("bob"), []string{"m1", "m2"})
	w.awaitMetric(1, "postern_outbox_unlisted")
	equal(t, "failures", w.metric("postern_fanout_failures_total"), 1)

	w.chat.Wrap(nil)
	_, err := w.server.Outbox.Retry(t.Context(), unlisted)
	must(t, err)
	equal(t, "the rows after a retry", eventIDs(w.as("bob").awaitRows(3)), []string{"m1", "m2", "m3"})
	w.awaitMetric(0, "postern_outbox_unlisted")
	equal(t, "posts sent", w.chat.Requests(chat.RoutePost), 3)
}

func TestAThousandPostsOutliveAnOutageAndASIGKILL(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, nil, "secrets: null")
	w.addProcess("", pathWithValkey(t))
	rooms, texts := series("room", 20), series("post", 50)
	for _, room := range rooms {
		w.chat.SetMembers(room, "in-"+room, "bob")
		w.as("in-" + room).signIn()
	}
	w.chat.Stop()
	w.awaitMetric(0, "postern_backend_up")
	var senders sync.WaitGroup
	for _, room := range rooms {
		senders.Go(func() {
			for _, text := range texts {
				if r := w.as("in-"+room).post(room, text, key(text), async); r.status != http.StatusAccepted {
					t.Errorf("got %d: %s", r.status, r.body)
				}
			}
		})
	}
	senders.Wait()

	must(t, w.process.Restart(t.Context()))
	equal(t, "posts in line", w.metric("postern_outbox_depth"), 1000)
	must(t, w.chat.Start())

	rows := w.as("bob").awaitRows(1000)
	for _, room := range rooms {
		w.awaitTexts(room, texts...)
		var ids []string
		for _, m := range w.chat.Messages(room) {
			ids = append(ids, m.ID)
		}
		equal(t, "the sender's rows", eventIDs(w.as("in-"+room).awaitRows(50)), ids)
		equal(t, "bob's rows", eventIDs(slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.Room != room })), ids)
	}
	equal(t, "posts sent", w.chat.Requests(chat.RoutePost), 1000)
}
