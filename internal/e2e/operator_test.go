package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/admin"
	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/testbed"
)

// operatorCommand prepares a command of the real binary, aimed at the replica.
func (r *replica) operatorCommand(args ...string) *exec.Cmd {
	binary, err := testbed.PosternBinary()
	must(r.world.t, err)
	command := exec.CommandContext(r.world.t.Context(), binary, args...)
	command.Env = append(os.Environ(), "POSTERN_ADMIN_URL="+r.adminURL, "POSTERN_ADMIN_TOKEN="+adminToken, "GORACE=atexit_sleep_ms=0")
	return command
}

// operate runs a command, which must succeed, and returns what it printed.
func (r *replica) operate(args ...string) string {
	r.world.t.Helper()
	output, err := r.operatorCommand(args...).CombinedOutput()
	if err != nil {
		r.world.t.Fatalf("postern %q: %v\n%s", args, err, output)
	}
	return string(output)
}

// operateInVain is operate for a command that must fail.
func (r *replica) operateInVain(args ...string) string {
	r.world.t.Helper()
	output, err := r.operatorCommand(args...).CombinedOutput()
	if err == nil {
		r.world.t.Fatalf("postern %q succeeded:\n%s", args, output)
	}
	return string(output)
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func (r *replica) operatorStatus() admin.Status {
	r.world.t.Helper()
	return decodeReply[admin.Status](r.admin("GET", "/api/status", "").expect(http.StatusOK))
}

func (r *replica) awaitList(list string, length int64) {
	r.world.t.Helper()
	eventuallyEqual(r.world.t, "the length of "+list, func() int64 { return r.operatorStatus().Queue.Lists[list] }, length)
}

func (r *replica) storyOf(id, query string) admin.Story {
	r.world.t.Helper()
	return decodeReply[admin.Story](r.admin("GET", "/api/posts/"+id+"?"+query, "").expect(http.StatusOK))
}

// answerPosts has the backend answer with a status each post whose text starts with prefix.
func (w *world) answerPosts(prefix string, status int) {
	w.chat.OnPost(func(p chat.Post) chat.Fault {
		if strings.HasPrefix(p.Text, prefix) {
			return chat.Fault{Status: status, Body: `{"error":"cannot take ` + p.Text + `"}`}
		}
		return chat.Fault{}
	})
}

func TestOperatorSeesWhyARoomIsStuckAndFreesItInOneCommand(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		layer  string
		status int
		cause  string
	}{
		"throttled": {"delivery: {max_stall: never}", 429, "Still trying: the backend answered 429 Too Many Requests."},
		"blocking":  {"delivery: {on_failure: block}", 422, "Refused: the backend answered 422 Unprocessable Entity. It blocks its room."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, c.layer, "log: {level: error}")
			w.chat.SetMembers("ops", "alice", "bob")
			w.answerPosts("bad", c.status)
			bad := w.as("alice").enqueue("ops", "bad news for bed 4")
			behind := w.as("bob").enqueue("ops", "Divert to LIS")
			w.awaitList("stuck", 1)

			told := w.operate("status") + w.operate("explain", behind) + w.operate("explain", bad, "--json")
			mentions(t, told, "1 post cannot get through", c.cause, "It is behind 1 post in its room.", "First in its room is "+bad)
			equal(t, "the posts that it holds up", w.operatorStatus().Queue.Stuck[0].Waiting, 1)

			mentions(t, w.operate("discard", bad), "Discarded 1 post.")
			w.awaitTexts("ops", "Divert to LIS")
			equal(t, "what its sender is told", w.as("alice").awaitRows(2)[0].Type, "message.failed")
			mentions(t, w.operate("status"), "All is well.")
			mentions(t, w.logs(), `msg="operator action" action=discard`, "id="+bad)
			for _, secret := range []string{"bed 4", "Divert", chat.Token("alice"), adminToken} {
				equal(t, secret+" is shown", strings.Contains(told+w.logs(), secret), false)
			}
		})
	}
}

func TestOperatorAPINeedsItsToken(t *testing.T) {
	t.Parallel()
	w := start(t)
	for _, call := range []string{
		"GET /api/status", "GET /api/pulse", "GET /api/posts", "GET /api/posts/x", "GET /api/find", "GET /api/pause", "GET /api/status?token=x",
		"POST /api/retry", "POST /api/discard", "POST /api/mark-delivered", "POST /api/pause", "POST /api/resume", "POST /api/erase",
	} {
		method, path, _ := strings.Cut(call, " ")
		for _, given := range []string{"", "Bearer", "Bearer x", "Basic " + adminToken} {
			w.admin(method, path, `{"all":true}`, header("Authorization", given)).expect(http.StatusUnauthorized)
		}
	}
	page := w.admin("GET", "/", "", header("Authorization", "")).expect(http.StatusOK)
	mentions(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
}

func TestOperatorCommandsFindTheAddressAndDerivedTokenInTheConfiguration(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, nil, "{secrets: null, admin: {token: null}}")
	r := w.addProcess("{}")
	run := func(args ...string) string {
		command := r.operatorCommand(append(args, "--config", r.process.ConfigFile)...)
		command.Env = nil
		output, err := command.CombinedOutput()
		must(t, err)
		return strings.TrimSpace(string(output))
	}
	mentions(t, run("status"), "own", "serving")
	token := run("token")
	equal(t, "the console's link", run("console"), r.adminURL+"/#token="+token)
	r.admin("GET", "/api/status", "", header("Authorization", "Bearer "+token)).expect(http.StatusOK)
	mentions(t, r.operateInVain("status"), "the token is missing or wrong")
}

func TestOperatorSlipsNeverWidenAnAction(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.operate("pause", "ops")
	id := w.as("alice").enqueue("ops", "one")
	for _, call := range [][2]string{
		{"/api/discard", `{}`}, {"/api/discard", `{"all":true}`}, {"/api/discard", `{"list":"queued"}`},
		{"/api/discard", `{"all":true,"list":"queued","rooms":"other"}`}, {"/api/discard?room=other", `{"all":true,"list":"queued"}`},
		{"/api/discard", `{"all":true,"list":"queued","reason":"typo"}`}, {"/api/pause", `{"room":""}`}, {"/api/erase", `{"user":""}`},
		{"/api/erase", `{"user":"alice","room":"ops"}`}, {"/api/erase", `{"user":"alice","dryrun":true}`},
	} {
		w.admin("POST", call[0], call[1]).expect(http.StatusBadRequest)
	}
	for _, query := range []string{"", "list=queued&limit=0", "list=queued&after=x", "list=failed&after=1.a", "list=queued&room=ops&after=x", "list=queued&rom=ops"} {
		w.admin("GET", "/api/posts?"+query, "").expect(http.StatusBadRequest)
	}
	mentions(t, w.operateInVain("discard", "--all=queued", "--room=", "--yes"), "must not be empty")
	mentions(t, w.operate("discard", "--all=queued"), "Would discard 1 post.")
	mentions(t, w.operateInVain("mark-delivered", id), "it is queued")
	equal(t, "skipped, as it is not on that list", w.admin("POST", "/api/discard", `{"ids":["`+id+`"],"list":"failed"}`).json("skipped"), "1")
	w.operate("resume", "ops")
	w.awaitTexts("ops", "one")
}

func TestOperatorRetriesFailedPostsInTheirFirstOrder(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.answerPosts("", 403)
	var texts []string
	for i := range 20 {
		texts = append(texts, fmt.Sprint(i))
		w.as("alice").post("ops", texts[i]).expect(403)
	}
	w.as("bob").post("ops", "bob's").expect(403)
	w.as("alice").post("other", "elsewhere").expect(403)
	w.chat.OnPost(nil)

	mentions(t, w.operate("retry", "--all=failed", "--room=ops", "--sender=alice", "--reason=refused", "--yes"), "Retried 20 posts.")
	w.awaitTexts("ops", texts...)
	mentions(t, w.operate("discard", "--all=failed", "--yes"), "Discarded 2 posts.")
	mentions(t, w.operate("list", "failed"), "No posts.")
}

func TestOperatorMustSaySoToResendAnUnknownPost(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.SetMembers("ops", "alice", "bob")
	w.answerPosts("", 500)
	seen := w.as("alice").post("ops", "seen").id()
	lost := w.as("bob").post("ops", "lost").id()
	w.awaitList("unknown", 2)
	w.chat.OnPost(nil)

	mentions(t, w.operateInVain("retry", lost), "--may-double", "skipped 1 post")
	w.operate("mark-delivered", seen, "--event-id=m77")
	w.operate("retry", lost, "--may-double")
	w.awaitTexts("ops", "lost")
	equal(t, "bob's rows", eventIDs(w.as("bob").awaitRows(3)), []string{"", "m77", "m1"})
	w.awaitList("unknown", 0)
}

func TestOperatorRetriesAFailedFanout(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.SetMembers("ops", "alice", "bob")
	mend := w.answerMembers(http.StatusForbidden)
	id := w.as("alice").post("ops", "one").expect(201).id()
	w.awaitList("fanout", 1)
	mentions(t, w.operate("explain", id), "The members could not be listed")
	mend()
	w.operate("retry", id)
	w.as("bob").awaitRows(1)
	w.awaitList("fanout", 0)
	w.awaitTexts("ops", "one")
}

// answerMembers has the backend answer requests for members with a status, until mend is called.
func (w *world) answerMembers(status int) (mend func()) {
	w.chat.Wrap(func(api http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/members") {
				rw.WriteHeader(status)
				return
			}
			api.ServeHTTP(rw, r)
		})
	})
	return func() { w.chat.Wrap(nil) }
}

func TestOperatorPagesThroughAListWithoutGapsOrRepeats(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.admin("POST", "/api/pause", `{"all":true}`).expect(http.StatusOK)
	var ids, busy []string
	for i := range 400 { // more of one shard than is read at once
		id := w.as("alice").enqueue(map[bool]string{true: fmt.Sprint("room", i), false: "busy"}[i%4 == 0], "hello")
		if ids = append(ids, id); i%4 != 0 {
			busy = append(busy, id)
		}
	}
	walk := func(query string) (found []string) {
		for after := ""; ; {
			page := decodeReply[admin.Page](w.admin("GET", "/api/posts?limit=37&"+query+"&after="+after, "").expect(http.StatusOK))
			for _, p := range page.Posts {
				found = append(found, p.ID)
			}
			if after = page.Next; after == "" {
				return found
			}
		}
	}
	sorted := func(ids []string) []string { return slices.Sorted(slices.Values(ids)) }
	equal(t, "one room's line", walk("list=queued&room=busy"), busy)
	equal(t, "all in line", sorted(walk("list=queued")), sorted(ids))
	equal(t, "another sender's", walk("list=queued&sender=bob"), nil)

	w.answerPosts("", 403)
	w.admin("POST", "/api/resume", `{"all":true}`).expect(http.StatusOK)
	w.awaitList("failed", 400)
	equal(t, "all that failed", sorted(walk("list=failed")), sorted(ids))
	equal(t, "those of one room", sorted(walk("list=failed&room=busy")), sorted(busy))
	var all admin.Page
	must(t, json.Unmarshal([]byte(w.operate("list", "failed", "--limit=0", "--json")), &all))
	equal(t, "newest first", slices.IsSortedFunc(all.Posts, func(a, b admin.Post) int { return b.EndedAt.Compare(a.EndedAt) }), true)
	equal(t, "the command's list", len(all.Posts), 400)
}

func TestOperatorPauseWaitsForWhatIsInFlightAndHoldsTheRestInOrder(t *testing.T) {
	t.Parallel()
	w := start(t, "delivery: {timeout: 10m}")
	second := w.addReplica()
	release := make(chan struct{})
	var attempts atomic.Int64
	w.chat.OnPost(func(chat.Post) chat.Fault { attempts.Add(1); return chat.Fault{Block: release} })
	w.as("alice").enqueue("ops", "one")
	eventuallyEqual(t, "attempts", attempts.Load, 1)

	pause, said := second.operatorCommand("pause", "--all"), &logBuffer{}
	pause.Stdout, pause.Stderr = said, said
	must(t, pause.Start())
	eventuallyEqual(t, "what pause says", said.String, "Paused. Waiting for 1 attempt in flight.\n")
	two := w.as("alice").enqueue("ops", "two")
	second.as("bob").enqueue("ops", "three")
	close(release)
	must(t, pause.Wait())
	equal(t, "the room", w.chat.Texts("ops"), []string{"one"})
	equal(t, "the obstacles", w.storyOf(two, "").Obstacles, []string{"All rooms are paused."})

	w.operate("pause", "ops")
	mentions(t, w.operate("resume", "--all"), "Other pauses remain", "room ops")
	w.as("alice").post("other", "free").expect(201)
	mentions(t, w.operateInVain("drain", "--timeout=2s"), "not drained")
	equal(t, "the room", w.chat.Texts("ops"), []string{"one"})
	second.operate("resume", "ops")
	w.awaitTexts("ops", "one", "two", "three")
}

func TestOperatorDrainWaitsForTheFanoutToo(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.chat.SetMembers("ops", "alice", "bob")
	mend := w.answerMembers(http.StatusServiceUnavailable)
	id := w.as("alice").post("ops", "one").expect(201).id()
	stages := w.storyOf(id, "").Stages
	equal(t, "the last stage", stages[len(stages)-1].Detail, "Its rows are not all written yet")

	drain, progress, result := w.operatorCommand("drain"), &logBuffer{}, &bytes.Buffer{}
	drain.Stdout, drain.Stderr = result, progress
	must(t, drain.Start())
	eventually(t, "drain shows progress", func() bool { return strings.Contains(progress.String(), "Queued: nothing. Fan-out: 1 room") })
	mend()
	must(t, drain.Wait())
	equal(t, "bob's rows as drain ends", len(w.as("bob").inbox("").Rows), 1)
	mentions(t, result.String(), "Drained", "mode: bypass")

	w.valkey.Kill()
	mentions(t, w.operateInVain("drain", "--timeout=2s"), "not drained")
	eventually(t, "status blames Valkey", func() bool { return strings.Contains(w.operate("status"), "Valkey is not usable") })
}

func TestOperatorExplainsAPostFromAcceptanceToAcknowledgement(t *testing.T) {
	t.Parallel()
	w := start(t, `{admin: {trace_url: "http://127.0.0.1/trace/{trace_id}"}, identity: {device: "json:id"}}`)
	w.chat.SetMembers("ops", "alice", "bob", "carol")
	w.as("bob").post("ops", "earlier").expect(201)
	var attempts atomic.Int64
	w.chat.OnPost(func(chat.Post) chat.Fault { return chat.Fault{Status: map[int64]int{1: 429}[attempts.Add(1)]} })
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	id := w.as("alice").post("ops", "Divert to LIS", key("k1"), header("traceparent", "00-"+trace+"-00f067aa0ba902b7-01")).expect(201).id()
	w.operate("drain")
	w.chat.SetMembers("ops", "alice", "bob", "carol", "dave")
	w.as("alice").post("ops", "later").expect(201)
	w.operate("drain")
	rows := w.as("bob").awaitRows(3)
	for device, r := range map[string]row{"pager": rows[0], "phone": rows[1], "desk": rows[2]} {
		w.as("bob").do("POST", api+"/inbox/ack", fmt.Sprintf(`{"device":%q,"cursor":%q}`, device, r.Cursor)).expect(204)
	}

	story := w.storyOf(id, "")
	var stages, members []string
	for _, s := range story.Stages {
		if s.Name != "queue" {
			stages = append(stages, s.Name+" "+s.Outcome)
		}
	}
	for _, m := range story.Audience.Members {
		members = append(members, fmt.Sprint(m.User, !m.RowAt.IsZero(), m.Acknowledged, m.Behind))
	}
	equal(t, "the stages", stages, []string{"accept ", "forward not_taken", "forward delivered", "end delivered", "fanout "})
	equal(t, "the members", members, []string{"alicetrue [] []", "bobtrue [desk phone] [pager]", "caroltrue [] []", "davefalse [] []"})
	equal(t, "the trace", story.TraceURL, "http://127.0.0.1/trace/"+trace)
	page := w.storyOf(id, "limit=1&after=alice").Audience
	equal(t, "a page", []any{page.Total, len(page.Members), page.Members[0].User, page.Next}, []any{4, 1, "bob", "bob"})

	mentions(t, w.operate("explain", "--user=alice", "--room=ops", "--key=k1"), id+" is delivered", trace, "desk, phone", "Acknowledged by 1 of these 4.")
	equal(t, "alice's posts", strings.Count(w.operate("explain", "--user=alice", "--room=ops"), "delivered"), 2)
	mentions(t, w.operateInVain("explain", "--user=bob", "--room=ops", "--key=k1"), "no such post")
}

func TestOperatorSeesEveryReplicaAndTheirWorkTogether(t *testing.T) {
	t.Parallel()
	w := start(t)
	second := w.addReplica()
	eventuallyEqual(t, "replicas", func() int { return len(w.operatorStatus().Replicas) }, 2)
	w.as("alice").post("ops", "one").expect(201)
	second.as("alice").post("ops", "two").expect(201)
	eventually(t, "the plots show deliveries", func() bool {
		return slices.ContainsFunc(decodeReply[admin.Pulse](w.admin("GET", "/api/pulse", "")).Points, func(p admin.Point) bool {
			return p.Delivered > 0 && p.DeliveryLag != nil
		})
	})
	w.chat.Stop()
	eventually(t, "both see the outage", func() bool {
		return strings.Contains(w.admin("GET", "/api/status", "").body, "The backend is down, so posts wait")
	})
	second.stop()
	eventuallyEqual(t, "replicas", func() int { return len(w.operatorStatus().Replicas) }, 1)
}

func TestOperatorTerminalShowsNamesAsText(t *testing.T) {
	t.Parallel()
	const sender = "eve\x1b[2J\u009b\u202e\n\tx"
	w := start(t)
	w.chat.Grant("eve", sender)
	w.operate("pause", "--all")
	id := w.withToken("eve").enqueue("ops", "hello")
	for _, args := range [][]string{{"list", "queued"}, {"explain", id}, {"explain", id, "--json"}} {
		text := w.operate(args...)
		mentions(t, text, `eve\u001b[2J\u009b\u202e`)
		equal(t, "a raw control in "+text, strings.ContainsAny(text, "\x1b\u009b\u202e\t"), false)
	}
	var story admin.Story
	must(t, json.Unmarshal([]byte(w.operate("explain", id, "--json")), &story))
	equal(t, "the sender in JSON", story.Post.Sender, sender)
}

func TestOperatorDiscardWaitsOutAnAttemptAndNeverBeliesIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		status      int
		done, state string
	}{"not taken": {429, "1", "failed"}, "delivered": {0, "0", "delivered"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, "delivery: {backoff: 1h to 1h, timeout: 10m}")
			release := make(chan struct{})
			w.chat.OnPost(func(chat.Post) chat.Fault { return chat.Fault{Block: release, Status: c.status} })
			id := w.as("alice").enqueue("ops", "one")
			eventuallyEqual(t, "attempts", func() int { return w.chat.Requests(chat.RoutePost) }, 1)
			discard := inBackground(func() *reply { return w.admin("POST", "/api/discard", `{"ids":["`+id+`"]}`) })
			mentions(t, w.operate("explain", id), "is sending") // which also gives the discard time to begin
			close(release)
			equal(t, "posts discarded", discard().expect(http.StatusOK).json("done"), c.done)
			equal(t, "the state", w.as("alice").receipt(id).State, c.state)
		})
	}
}
