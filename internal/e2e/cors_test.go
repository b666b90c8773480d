package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/postern/postern/internal/chat"
)

const friendlyOrigin, otherOrigin = "https://app.example", "https://other.example"

// allowFriendlyOrigin gives the backend a CORS policy that knows nothing of Postern's headers.
func (w *world) allowFriendlyOrigin() {
	w.beforeChat(func(rw http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Origin") == friendlyOrigin {
			rw.Header().Set("Access-Control-Allow-Origin", friendlyOrigin)
			rw.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type")
		}
		if asked := r.Header.Get("Access-Control-Request-Headers"); strings.Contains(asked, "prefer") || strings.Contains(asked, "idempotency") {
			rw.Header().Del("Access-Control-Allow-Origin")
		}
		return r.Method == http.MethodOptions
	})
}

func (w *world) preflightFrom(origin, path string) *reply {
	return w.caller().do("OPTIONS", path, "", header("Origin", origin), header("Access-Control-Request-Method", "POST"),
		header("Access-Control-Request-Headers", "authorization,content-type,idempotency-key,prefer"))
}

func (r *reply) expectOrigins(want ...string) *reply {
	r.t.Helper()
	equal(r.t, "the allowed origins of "+r.body, r.header["Access-Control-Allow-Origin"], want)
	return r
}

func (r *reply) expectListed(header string, names ...string) {
	r.t.Helper()
	for _, name := range names {
		if !strings.Contains(strings.ToLower(r.header.Get(header)), name) {
			r.t.Fatalf("%s lacks %s: %v", header, name, r.header)
		}
	}
}

func TestAnOriginThatTheBackendAllowsMayUsePosternsHeaders(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.allowFriendlyOrigin()
	ana, from := w.as("ana"), header("Origin", friendlyOrigin)
	ana.post("ops", "first", key("1")).expect(http.StatusCreated).expectOrigins()
	for _, state := range []string{"up", "down"} {
		for _, path := range []string{"/api/rooms/ops/messages", api + "/inbox/ack"} {
			w.preflightFrom(friendlyOrigin, path).expect(http.StatusNoContent).expectOrigins(friendlyOrigin).
				expectListed("Access-Control-Allow-Headers", "authorization", "content-type", "idempotency-key", "prefer")
			w.preflightFrom(otherOrigin, path).expectOrigins()
		}
		replies := []*reply{
			ana.post("ops", "first", key("1"), from).expect(http.StatusCreated),
			ana.post("ops", "queued", async, from).expect(http.StatusAccepted),
			ana.post("ops", "other", key("1"), from).expect(http.StatusUnprocessableEntity),
			ana.get(api+"/inbox", from).expect(http.StatusOK),
		}
		if state == "up" {
			replies = append(replies, ana.post("ops", "relayed", key("2"), from).expect(http.StatusCreated))
			ana.post("ops", "relayed", key("2"), header("Origin", otherOrigin)).expect(http.StatusCreated).expectOrigins()
		}
		for _, r := range replies {
			r.expectOrigins(friendlyOrigin).expectListed("Access-Control-Expose-Headers", "postern-message-id", "retry-after")
		}
		ana.get("/api/me", from).expectOrigins(friendlyOrigin)
		w.chat.Stop()
	}
}

func TestAnotherSiteCannotPostWithAUsersCookie(t *testing.T) {
	t.Parallel()
	w := start(t, "origins: [https://listed.example]")
	w.allowFriendlyOrigin() // but not its cookies
	ana := w.caller(header("Authorization", "Bearer "+chat.Token("ana")), header("Cookie", "session=1"))
	for _, origin := range []string{otherOrigin, friendlyOrigin, "null"} {
		ana.post("ops", "forged", header("Origin", origin)).expectProblem(http.StatusForbidden, "origin_not_allowed")
	}
	ana.post("ops", "hidden", header("Origin", otherOrigin), header("Connection", "Origin")).expectProblem(http.StatusForbidden, "origin_not_allowed")
	ana.post("ops", "own", header("Origin", w.url)).expect(http.StatusCreated)
	ana.post("ops", "listed", header("Origin", "https://listed.example")).expect(http.StatusCreated).expectOrigins("https://listed.example")
	w.awaitTexts("ops", "own", "listed")
}
