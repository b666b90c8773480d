package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/internal/chat"
)

func TestAnIdentityIsCheckedOnceForAllReplicas(t *testing.T) {
	t.Parallel()
	w := start(t, "identity: {ttl: 1h}")
	for _, r := range []*replica{w.replica, w.replica, w.addReplica()} {
		r.as("alice").post("ops", "hello").expect(201)
	}
	equal(t, "identity requests", w.chat.Requests(chat.RouteMe), 1)
}

func TestSomeoneWhoWasOnlyReadingCanPostInAnOutage(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.as("alice").get("/api/rooms/ops/messages").expect(200)
	w.awaitMetric(1, "postern_identity_checks_total", `result="verified"`)
	w.stopBackend()

	w.as("alice").enqueue("ops", "hello")
	stranger := w.as("bob").post("ops", "who?", async).expectProblem(503, "identity_unavailable")
	equal(t, "Retry-After", stranger.header.Get("Retry-After"), "2")

	must(t, w.chat.Start())
	w.awaitTexts("ops", "hello")
}

func TestAStaleIdentityQueuesAndReadsReceiptsButNothingElse(t *testing.T) {
	t.Parallel()
	w := start(t, "identity: {ttl: 1ms}")
	alice := w.as("alice")
	delivered := alice.post("ops", "one", key("k")).expect(201).id()
	w.stopBackend()

	queued := alice.enqueue("ops", "two")
	equal(t, "the receipt", alice.receipt(queued).State, "queued")
	equal(t, "a receipt in place of the stored reply", alice.post("ops", "one", key("k")).expect(202).json("id"), delivered)
	alice.get(api+"/inbox").expectProblem(503, "identity_unavailable")
	alice.do("POST", api+"/live/ticket", "").expectProblem(503, "identity_unavailable")
	alice.do("DELETE", api+"/messages/"+queued, "").expectProblem(503, "identity_unavailable")
	w.addReplica("identity: {stale: 1ms}").as("alice").post("ops", "three", async).expectProblem(503, "identity_unavailable")

	must(t, w.chat.Start())
	w.awaitTexts("ops", "one", "two")
}

func TestAStaleIdentityReplacesNoVerifiedCredential(t *testing.T) {
	t.Parallel()
	w := start(t, dedupe, "identity: {ttl: 1ms}") // the backend may stop in mid-attempt
	w.chat.Grant("older", "alice")
	older := w.withToken("older").signIn()
	w.treatPosts(chat.Fault{Status: 503})
	id := w.as("alice").enqueue("ops", "hello", key("k"))
	w.stopBackend()
	w.chat.Revoke("older")

	equal(t, "the repeat's id", older.enqueue("ops", "hello", key("k")), id)

	w.chat.OnPost(nil)
	must(t, w.chat.Start())
	w.as("alice").awaitState(id, "delivered")
}

func TestALogoutOrA401MakesEveryReplicaCheckAgain(t *testing.T) {
	t.Parallel()
	w := start(t, `identity: {ttl: 1h, logout: POST /logout}`)
	other := w.addReplica()
	for name, act := range map[string]func(*user){
		"alice": func(u *user) { u.do("POST", "/logout", "") },
		"bob":   func(u *user) { u.get("/api/rooms/ops/messages").expect(401) },
		"carol": func(u *user) { u.post("ops", "hello").expect(401) },
	} {
		here, there := w.as(name).signIn(), other.as(name).signIn()
		w.chat.Revoke(chat.Token(name))
		there.signIn()
		act(here)
		here.get(api + "/inbox").expect(401)
		eventuallyEqual(t, name+"'s status at the other replica", func() int { return there.get(api + "/inbox").status }, 401)
	}
}

func TestAnIdentityRequestThatFailsLogsNobodyOut(t *testing.T) {
	t.Parallel()
	w := start(t)
	for _, status := range []int{200, 301, 302, 404, 429, 500} {
		w.intercept("/api/me", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			rw.WriteHeader(status)
			_, _ = rw.Write([]byte("<html>Maintenance</html>"))
		})
		w.as("alice").post("ops", "hello").expectProblem(503, "identity_unavailable")
	}
}

func TestARedirectRejectsACallerWhoHasOnlyCookies(t *testing.T) {
	t.Parallel()
	for _, w := range []*world{start(t), start(t, `identity: {credentials: "cookie:session"}`)} {
		for status, want := range map[int]int{302: 401, 303: 401, 301: 503, 307: 503} {
			w.intercept("/api/me", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) { http.Redirect(rw, r, "/login", status) })
			w.caller(header("Cookie", "session="+strconv.Itoa(status))).post("ops", "hello").expect(want)
		}
	}
}

func TestEveryCredentialIsPartOfAnIdentity(t *testing.T) {
	t.Parallel()
	w := start(t, `identity: {credentials: ["header:Authorization", "query:as"]}`)
	w.intercept("/api/me", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if name := r.URL.Query().Get("as"); name != "" {
			r.Header.Set("Authorization", "Bearer "+chat.Token(name))
		}
		next.ServeHTTP(rw, r)
	})
	bridge := w.as("bridge")
	id := bridge.do("POST", "/api/rooms/ops/messages?as=alice", `{"text":"hello"}`).expect(201).id()
	w.as("alice").receipt(id)
	bridge.get(api + "/messages/" + id + "?as=alice").expect(200)
	bridge.get(api + "/messages/" + id + "?as=bob").expect(404)
	bridge.get(api + "/messages/" + id).expect(404)
}

func TestWithoutIdentityCallersAreToldApartAndHaveNoInbox(t *testing.T) {
	t.Parallel()
	w := start(t, "{identity: null, recipients: null}")
	id := w.as("alice").post("ops", "hello", key("k")).expect(201).id()
	w.as("bob").post("ops", "hello", key("k")).expect(201)
	w.as("alice").post("ops", "hello", key("k")).expect(201)
	w.awaitTexts("ops", "hello", "hello")
	w.as("alice").receipt(id)
	w.as("bob").get(api + "/messages/" + id).expect(404)
	w.as("alice").get(api+"/inbox").expectProblem(404, "no_inbox")
}

func TestAnotherSiteCannotUseACallersCookies(t *testing.T) {
	t.Parallel()
	w := start(t, `origins: ["https://app.example"]`)
	w.intercept("", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if session, err := r.Cookie("session"); err == nil {
			r.Header.Set("Authorization", "Bearer "+session.Value)
		}
		next.ServeHTTP(rw, r)
	})
	alice := w.caller(header("Cookie", "session="+chat.Token("alice")))
	for _, origin := range []string{"https://other.example", "null"} {
		from, forged := header("Origin", origin), header("X-Forwarded-Host", "other.example")
		alice.post("ops", "forged", from, forged).expectProblem(403, "origin_not_allowed")
		alice.get(api+"/inbox", from).expectProblem(403, "origin_not_allowed")
		_, refusal := alice.dial(api+"/live", from)
		refusal.expectProblem(403, "origin_not_allowed")
	}
	alice.post("ops", "own", header("Origin", w.url)).expect(201)
	alice.post("ops", "listed", header("Origin", "https://app.example")).expect(201)
	w.as("bob").post("ops", "token", header("Origin", "https://other.example")).expect(201)
	w.awaitTexts("ops", "own", "listed", "token")
}

// intercept gives handle the backend's requests whose paths end in suffix.
func (w *world) intercept(suffix string, handle func(rw http.ResponseWriter, r *http.Request, next http.Handler)) {
	w.chat.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, suffix) {
				handle(rw, r, next)
			} else {
				next.ServeHTTP(rw, r)
			}
		})
	})
}
