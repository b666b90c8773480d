package e2e

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/testbed"
)

// gatePosts makes the backend sit on each post until release is called. Each one's text comes on arrived.
func (w *world) gatePosts() (arrived <-chan string, release func()) {
	texts, gate := make(chan string, 100), make(chan struct{})
	w.chat.OnPost(func(p chat.Post) chat.Fault {
		texts <- p.Text
		return chat.Fault{Block: gate}
	})
	return texts, func() { close(gate) }
}

func (w *world) treatPosts(fault chat.Fault) {
	w.chat.OnPost(func(chat.Post) chat.Fault { return fault })
}

func TestTheBackendsReplyIsRelayedAndThenReplayedWithoutItsCookie(t *testing.T) {
	t.Parallel()
	w := start(t)
	const body = ` {"id": 12345678901234567890} `
	w.treatPosts(chat.Fault{Store: true, Status: 207, Body: body, Header: http.Header{"Set-Cookie": {"a=1", "b=2"}, "X-Own": {"yes"}}})
	alice := w.as("alice")
	facts := func(r *reply) []string {
		return []string{r.body, r.header.Get("X-Own"), strings.Join(r.header["Set-Cookie"], " "), r.header.Get("Idempotent-Replayed"), r.state()}
	}

	first := alice.post("ops", "hello", key("k")).expect(207)
	equal(t, "the reply", facts(first), []string{body, "yes", "a=1 b=2", "", "delivered"})
	for _, spelling := range []string{`k`, `"k"`} {
		again := alice.post("ops", "hello", key(spelling)).expect(207)
		equal(t, "the replay", facts(again), []string{body, "yes", "", "true", "delivered"})
		equal(t, "its id", again.id(), first.id())
	}
	w.awaitTexts("ops", "hello")
	got := alice.receipt(first.id())
	equal(t, "the receipt", got, receipt{
		ID: first.id(), Room: "ops", Key: "k", State: "delivered", Attempts: 1, EventID: "12345678901234567890", AcceptedAt: got.AcceptedAt,
	})
	if time.Since(got.AcceptedAt).Abs() > time.Hour {
		t.Errorf("accepted at %v", got.AcceptedAt)
	}
}

func TestAPostThatOutlastsItsWaitGetsAReceipt(t *testing.T) {
	t.Parallel()
	w := start(t, "delivery: {wait: 50ms}")
	arrived, release := w.gatePosts()
	alice := w.as("alice")

	first := alice.post("ops", "one", async).expect(202)
	equal(t, "Preference-Applied", first.header.Get("Preference-Applied"), "respond-async")
	<-arrived
	equal(t, "the receipt at Location", alice.get(first.header.Get("Location")).expect(200).json("state"), "sending")
	for text, prefer := range map[string]string{"two": "", "three": "respond-async, wait=0"} {
		r := alice.post("ops", text, key(text), header("Prefer", prefer)).expect(202)
		equal(t, "the receipt", []string{r.state(), r.json("state"), r.json("id"), r.json("key")}, []string{"queued", "queued", r.id(), text})
	}

	release()
	equal(t, "the reply within wait=60", alice.post("ops", "four", header("Prefer", "respond-async, wait=60")).expect(201).json("id"), "m4")
}

func TestARoutesPendingReplyIsForCallersWhoDidNotAskForAReceipt(t *testing.T) {
	t.Parallel()
	w := start(t, `{delivery: {wait: 20ms}, routes: [{name: post, pending: {status: 503, body: '{"wait": "{key}"}'}}]}`)
	w.gatePosts()
	r := w.as("alice").post("ops", "one", key(`a"b`)).expect(503)
	equal(t, "the template", r.json("wait"), `a"b`)
	equal(t, "the receipt's id", w.as("alice").post("ops", "one", key(`a"b`), async).expect(202).json("id"), r.id())
}

func TestEachKindOfReplyHasItsOutcome(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		layer         string
		first         chat.Fault
		status        int
		state, reason string
		sent, stored  int
	}{
		"408":     {"", chat.Fault{Status: 408}, 201, "delivered", "", 2, 1},
		"425":     {"", chat.Fault{Status: 425}, 201, "delivered", "", 2, 1},
		"429":     {"", chat.Fault{Status: 429}, 201, "delivered", "", 2, 1},
		"503":     {"delivery: {max_attempts: 1}", chat.Fault{Status: 503}, 201, "delivered", "", 2, 1},
		"400":     {"", chat.Fault{Status: 400}, 400, "failed", "refused", 1, 0},
		"401":     {"", chat.Fault{Status: 401}, 401, "failed", "unauthorized", 1, 0},
		"302":     {"", chat.Fault{Status: 302, Header: http.Header{"Location": {"/login"}}}, 302, "failed", "refused", 1, 0},
		"500":     {"", chat.Fault{Store: true, Status: 500}, 500, "unknown", "unconfirmed", 1, 1},
		"reset":   {"", chat.Fault{Store: true, Drop: true}, 502, "unknown", "unconfirmed", 1, 1},
		"timeout": {"delivery: {timeout: 2s}", chat.Fault{Store: true, Delay: time.Hour}, 504, "unknown", "unconfirmed", 1, 1},
		"resend":  {"routes: [{name: post, when_unsure: resend}]", chat.Fault{Store: true, Drop: true}, 201, "delivered", "", 2, 2},
		"deduped": {dedupe, chat.Fault{Store: true, Drop: true}, 201, "delivered", "", 2, 1},
		"a 200 that the route calls no success": {
			`routes: [{name: post, success: [{where: {"json:ok": "true"}}]}]`, chat.Fault{Status: 200, Body: `{"ok": false}`}, 200, "failed", "refused", 1, 0,
		},
		"a 302 that the route calls a success": {
			`routes: [{name: post, success: [{status: [302], where: {"header:Location": "^/room"}}]}]`,
			chat.Fault{Store: true, Status: 302, Header: http.Header{"Location": {"/room/ops"}}}, 302, "delivered", "", 1, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, c.layer)
			w.chat.SetMembers("ops", "alice", "bob")
			w.chat.OnPost(func(chat.Post) chat.Fault {
				w.chat.OnPost(nil)
				return c.first
			})
			alice := w.as("alice")

			r := alice.post("ops", "hello").expect(c.status)

			got := alice.receipt(r.id())
			equal(t, "state and reason", []string{r.state(), got.State, got.Reason}, []string{c.state, c.state, c.reason})
			equal(t, "attempts, sent and stored", []int{got.Attempts, w.chat.Requests(chat.RoutePost), w.chat.Stored()}, []int{c.sent, c.sent, c.stored})
			if c.status > 500 {
				equal(t, "the receipt in the problem", r.expectProblem(c.status, "outcome_unknown").json("id"), r.id())
			}
			own := alice.awaitRows(1)[0]
			equal(t, "the sender's row", []string{own.Type, own.Reason, own.ID}, []string{strings.TrimSuffix("message."+c.state, ".delivered"), c.reason, r.id()})
			if c.state == "delivered" {
				w.as("bob").awaitRows(1)
			} else {
				w.as("bob").awaitRows(0)
			}
		})
	}
}

func TestARepeatJoinsItsPostAndGetsTheSameReply(t *testing.T) {
	t.Parallel()
	w := start(t)
	arrived, release := w.gatePosts()
	alice := w.as("alice")
	id := alice.enqueue("ops", "hello", key("k"))
	<-arrived
	repeat := inBackground(func() *reply { return alice.post("ops", "hello", key("k")) })
	w.awaitMetric(1, "postern_posts_total", `result="repeat"`)
	release()
	r := repeat().expect(201)
	equal(t, "the repeat's reply", []string{r.id(), r.json("id")}, []string{id, "m1"})
	equal(t, "posts sent", w.chat.Requests(chat.RoutePost), 1)
}

func TestARepeatOfAFailedOrWithdrawnPostGoesToTheTail(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice := w.as("alice")
	w.treatPosts(chat.Fault{Status: 403, Body: "muted"})
	equal(t, "the refusal", alice.post("ops", "refused", key("a")).expect(403).body, "muted")
	arrived, release := w.gatePosts()
	alice.enqueue("ops", "head")
	<-arrived
	withdrawn := alice.enqueue("ops", "withdrawn", key("b"))
	alice.enqueue("ops", "waiting")
	equal(t, "the reason", alice.do("DELETE", api+"/messages/"+withdrawn, "").expect(200).json("reason"), "withdrawn")

	equal(t, "the repeat's id", alice.enqueue("ops", "withdrawn", key("b")), withdrawn)
	alice.enqueue("ops", "refused", key("a"))
	release()
	w.awaitTexts("ops", "head", "waiting", "withdrawn", "refused")
}

func TestAnUnknownPostIsSentAgainOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice := w.as("alice")
	w.treatPosts(chat.Fault{Drop: true})
	id := alice.post("ops", "hello", key("k")).expect(502).id()
	w.chat.OnPost(nil)

	equal(t, "the receipt", alice.post("ops", "hello", key("k")).expectProblem(409, "outcome_unknown").json("state"), "unknown")
	alice.do("DELETE", api+"/messages/"+id, "").expectProblem(409, "unsure")
	equal(t, "posts sent", w.chat.Requests(chat.RoutePost), 1)

	alice.do("POST", api+"/messages/"+id+"/retry", "").expect(202)
	alice.awaitState(id, "delivered")
	alice.do("POST", api+"/messages/"+id+"/retry", "").expectProblem(409, "delivered")
	w.awaitTexts("ops", "hello")
}

func TestOnlyItsSenderSeesAPostAndOnlyAWaitingOneCanBeWithdrawn(t *testing.T) {
	t.Parallel()
	w := start(t)
	arrived, release := w.gatePosts()
	alice, bob := w.as("alice"), w.as("bob")
	head := api + "/messages/" + alice.enqueue("ops", "head")
	<-arrived
	second := api + "/messages/" + alice.enqueue("ops", "second")

	bob.get(second).expectProblem(404, "not_found")
	bob.do("DELETE", second, "").expectProblem(404, "not_found")
	bob.do("POST", second+"/retry", "").expectProblem(404, "not_found")
	alice.get(api+"/messages/nonsense").expectProblem(404, "not_found")
	alice.do("DELETE", head, "").expectProblem(409, "in_flight")
	alice.do("DELETE", second, "").expect(200)
	alice.do("DELETE", second, "").expect(200)

	release()
	alice.post("ops", "third").expect(201)
	alice.do("DELETE", head, "").expectProblem(409, "delivered")
	w.awaitTexts("ops", "head", "third")
}

func TestAKeyWithOtherContentIsRefusedUnlessTheRouteReplays(t *testing.T) {
	t.Parallel()
	w := start(t, `routes: [{name: post, csrf: "json:csrf"}]`)
	alice, path := w.as("alice"), "/api/rooms/ops/messages"
	alice.do("POST", path, `{"text":"one","csrf":"a"}`, key("k")).expect(201)
	w.chat.Grant("newer", "alice")
	w.withToken("newer").do("POST", path, `{"text":"one","csrf":"bb"}`, key("k")).expect(201)
	alice.post("ops", "two", key("k")).expectProblem(422, "key_reused")

	replaying := w.addReplica(`routes: [{name: post, key_reuse: replay}]`)
	equal(t, "the replay", replaying.as("alice").post("ops", "two", key("k")).expect(201).json("id"), "m1")
	w.awaitTexts("ops", "one")
}

func TestAKeyIsScopedByUserDeviceRouteAndRoom(t *testing.T) {
	t.Parallel()
	w := start(t, `
identity: {request: null, trusted: true, user: "header:X-User", device: "header:X-Device"}
routes: [{name: other, match: "POST /other/{room}", room: "path:room", when_unsure: report}]`)
	w.chat.Wrap(func(http.Handler) http.Handler { return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}) })
	ids := map[string]bool{}
	for _, c := range [][4]string{
		{"alice", "phone", "/api/rooms/ops/messages", "k"},
		{"bob", "phone", "/api/rooms/ops/messages", "k"},
		{"alice", "laptop", "/api/rooms/ops/messages", "k"},
		{"alicep", "hone", "/api/rooms/ops/messages", "k"},
		{"alice", "phone", "/other/ops", "k"},
		{"alice", "phone", "/api/rooms/crew/messages", "k"},
		{"alice", "phone", "/api/rooms/ops/messages", ""},
		{"alice", "phone", "/api/rooms/ops/messages", ""},
	} {
		ids[w.caller(header("X-User", c[0]), header("X-Device", c[1])).do("POST", c[2], "{}", key(c[3])).expect(200).id()] = true
	}
	equal(t, "ids and posts sent", []int{len(ids), w.chat.Requests(chat.RoutePost) + w.chat.Requests(chat.RouteOther)}, []int{8, 8})
	w.caller().post("ops", "nobody").expectProblem(401, "unauthorized")
}

func TestWhileValkeyIsDownPostsAreRefusedAndARepeatSucceedsLater(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice := w.as("alice").signIn()
	w.valkey.Kill()

	r := alice.post("ops", "hello", key("k")).expectProblem(503, "store_unavailable")
	equal(t, "Retry-After", r.header.Get("Retry-After"), "2")
	alice.get(api+"/inbox").expectProblem(503, "store_unavailable")
	alice.get("/api/me").expect(200)
	eventuallyEqual(t, "/readyz", func() int { return w.admin("GET", "/readyz", "").status }, 503)
	w.admin("GET", "/healthz", "").expect(200)
	equal(t, "posts sent", w.chat.Requests(chat.RoutePost), 0)

	must(t, w.valkey.Start(t.Context()))
	eventuallyEqual(t, "the repeat", func() int { return alice.post("ops", "hello", key("k")).status }, 201)
	w.awaitTexts("ops", "hello")
}

func TestBadInputIsNamedAndStoresNothing(t *testing.T) {
	t.Parallel()
	w := start(t, `{limits: {body: 1KiB}, routes: [{name: flat, match: POST /send, room: "json:room", when_unsure: report}]}`)
	alice := w.as("alice").signIn()
	const ops = "/api/rooms/ops/messages"
	chunked := func(r *http.Request) { r.ContentLength = -1 }
	twice := func(name string) option {
		return func(r *http.Request) { r.Header.Add(name, "a"); r.Header.Add(name, "b") }
	}

	alice.post("ops", strings.Repeat("x", 1024)).expectProblem(413, "body_too_large")
	alice.post("ops", strings.Repeat("x", 1024), chunked).expectProblem(413, "body_too_large")
	alice.post("ops", "x", key(strings.Repeat("k", 256))).expectProblem(400, "key_too_long")
	alice.post("ops", "x", key("\xff")).expectProblem(400, "bad_key")
	alice.post("ops", "x", twice("Idempotency-Key")).expectProblem(400, "ambiguous_field")
	alice.post("ops", "x", twice("Authorization")).expectProblem(400, "ambiguous_field")
	alice.get(api+"/inbox", twice("Authorization")).expectProblem(400, "ambiguous_field")
	alice.do("POST", ops, `{"text":`).expectProblem(400, "bad_body")
	for body, code := range map[string]string{
		`{"room":"ops"`:                     "bad_body",
		`{"text":"x"}`:                      "no_room",
		`{"room":""}`:                       "no_room",
		`{"room":".."}`:                     "bad_room",
		`{"room":"a\nb"}`:                   "bad_room",
		`{"room":"ops","room":"crew"}`:      "ambiguous_field",
		`{"room":"ops","ROOM":"crew"}`:      "ambiguous_field",
		`{"room":"ops","r\u006fom":"crew"}`: "ambiguous_field",
	} {
		alice.do("POST", "/send", body).expectProblem(400, code)
	}
	equal(t, "the backend's refusal", w.withToken("wrong").post("ops", "x").expect(401).json("error"), "unknown token")
	w.caller().post("ops", "x").expect(401)
	for query, code := range map[string]string{
		"after=garbage": "bad_cursor", "limit=0": "bad_limit", "limit=x": "bad_limit", "wait=-1": "bad_wait", "wait=NaN": "bad_wait",
		"expand=maybe": "bad_expand", "expand=true": "no_expand", "device=%00": "bad_device",
	} {
		alice.get(api+"/inbox?"+query).expectProblem(400, code)
	}
	for body, code := range map[string]string{
		`{`: "bad_body", `{"cursor":"x"}`: "bad_device", `{"device":"d"}`: "bad_cursor", `{"device":"d","cursor":"1fffffffffffffr"}`: "bad_cursor",
	} {
		alice.do("POST", api+"/inbox/ack", body).expectProblem(400, code)
	}

	housekeeping := regexp.MustCompile(`}:(meta|reports|route:.*|identity:.*)$`)
	for name := range valkeyKeyNames(t, w.valkey) {
		if !housekeeping.MatchString(name) {
			t.Errorf("%s was stored", name)
		}
	}
	equal(t, "posts sent", w.chat.Requests(chat.RoutePost)+w.chat.Requests(chat.RouteOther), 0)
}

func TestACompressedBodyIsRefusedOnlyWhereItWouldHideAField(t *testing.T) {
	t.Parallel()
	w := start(t, `routes: [{name: keyed, match: "POST /send/{room}", room: "path:room", key: "json:key", when_unsure: report}]`)
	alice := w.as("alice")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(`{"text": "hello", "key": "k"}`))
	must(t, packer.Close())

	alice.do("POST", "/send/ops", packed.String(), header("Content-Encoding", "gzip")).expectProblem(400, "bad_body")
	alice.do("POST", "/send/ops", `{"key":`, header("Content-Encoding", "identity")).expectProblem(400, "bad_body")
	equal(t, "posts sent", w.chat.Requests(chat.RouteOther), 0)
	alice.do("POST", "/api/rooms/ops/messages", packed.String(), header("Content-Encoding", "gzip"))
	equal(t, "posts sent where no field is read", w.chat.Requests(chat.RoutePost), 1)
}

func valkeyKeyNames(t *testing.T, s *testbed.Store) map[string]bool {
	t.Helper()
	client := s.Client(t)
	names, err := client.Do(t.Context(), client.B().Keys().Pattern("*").Build()).AsStrSlice()
	must(t, err)
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set
}
