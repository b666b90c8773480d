package proxy

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/outbox"
)

// answer tells the caller what has become of a post that is stored. The Acceptance holds it as it was on arrival.
func (x *exchange) answer(ctx context.Context, a outbox.Acceptance, post *outbox.Post) {
	header := x.w.Header()
	header["Postern-Message-Id"], header["Postern-State"] = []string{post.ID}, []string{string(post.Status())}
	switch {
	case a.Repeat && a.Post.State == outbox.Unknown:
		x.refuse(&Problem{Status: http.StatusConflict, Code: "outcome_unknown", Receipt: post.Receipt(),
			Detail: "the backend may have stored this post; to send it again anyway, POST to " + APIPath + "/messages/" + post.ID + "/retry"})
		return
	case !post.State.Ended(), x.Lingers && post.Reason == outbox.ReasonWithdrawn && post.State == outbox.Failed, a.Repeat && x.stillStale(ctx):
		x.pending(post)
		return
	}

	reply := x.Outbox.Answer(post)
	if reply != nil && reply.Status == http.StatusUnauthorized && !a.SentAs(post) {
		reply = nil // it would log this caller out for another's token
	}
	if reply != nil && x.async && x.Wait == 0 && reply.Status/100 == 3 {
		reply = nil // this caller asked for a receipt, and a browser hides a redirect's headers from scripts
	}
	if a.Repeat && post.State == outbox.Delivered {
		header.Set("Idempotent-Replayed", "true")
	}
	switch {
	case post.State == outbox.Delivered && (reply == nil || x.wouldMislead(reply)):
		x.own(x.Route.Delivered, http.StatusOK, post)
	case reply != nil:
		x.relay(reply, a.Repeat || !a.SentAs(post))
	case post.Last().Status == outbox.StatusTimeout || post.Reason == outbox.ReasonExpired:
		x.refuse(ended(http.StatusGatewayTimeout, post))
	default:
		x.refuse(ended(http.StatusBadGateway, post))
	}
}

func ended(status int, post *outbox.Post) *Problem {
	if post.State == outbox.Unknown {
		return &Problem{Status: status, Code: "outcome_unknown", Detail: "the backend may or may not have stored this post", Receipt: post.Receipt()}
	}
	return &Problem{Status: status, Code: "not_delivered", Detail: "the backend has not stored this post: " + string(post.Reason), Receipt: post.Receipt()}
}

// stillStale reports whether the caller may not read a stored reply. The backend may have come back since it arrived.
func (x *exchange) stillStale(ctx context.Context) bool {
	if !x.Caller.Stale {
		return false
	}
	caller, err := x.Identity.Identify(ctx, x.Request)
	return err != nil || caller.Stale || caller.User != x.Caller.User
}

// wouldMislead reports whether a reply is an "already exists" error for which the route has better words.
func (x *exchange) wouldMislead(reply *backend.Message) bool {
	if x.Route.Delivered == nil || len(x.Route.Duplicate) == 0 {
		return false
	}
	plain, err := reply.Plain()
	return err == nil && backend.Duplicate(x.Route, plain)
}

func (x *exchange) pending(post *outbox.Post) {
	header := x.w.Header()
	if x.async {
		header["Preference-Applied"] = []string{"respond-async"}
	} else if x.Lingers {
		header.Set("Retry-After", strconv.Itoa(retryAfter))
	}
	if x.async || x.Route.Pending == nil {
		header["Location"] = []string{APIPath + "/messages/" + post.ID}
	}
	x.own(x.Route.Pending, http.StatusAccepted, post)
}

// own answers with the route's template or else the receipt. A client that sent Prefer knows Postern, and always gets that.
func (x *exchange) own(t *config.Template, status int, post *outbox.Post) {
	x.allowOrigin(x.w.Header(), x.r)
	if t != nil && !x.async {
		x.status = render(x.w, t, &Problem{Status: status, Code: string(post.Status()), Detail: "the post is " + string(post.Status()), Receipt: post.Receipt()})
		return
	}
	x.status = status
	writeJSON(x.w, status, "application/json", post.Receipt())
}

// refuse answers with an error, in the backend's shape if the route gives one.
func (x *exchange) refuse(problem *Problem) {
	if problem.relay != nil {
		x.relay(problem.relay, true)
		return
	}
	x.allowOrigin(x.w.Header(), x.r)
	t := x.Route.Errors[strconv.Itoa(problem.Status)]
	if t == nil {
		t = x.Route.Errors["default"]
	}
	if t != nil && !x.async {
		x.status = render(x.w, t, problem)
		return
	}
	x.status = problem.Status
	problem.write(x.w)
}

func (x *exchange) relay(reply *backend.Message, secondHand bool) {
	x.status = reply.Status
	x.Proxy.relay(x.w, x.r, reply, secondHand)
}

// relay sends a reply of the backend's as it came. One that was made for another request
// loses its cookies, and gets this request's CORS headers.
func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, reply *backend.Message, secondHand bool) {
	if !backend.AcceptsGzip(r.Header) {
		if plain, err := reply.Plain(); err == nil {
			reply = plain
		}
	}
	header := w.Header()
	header["Content-Type"] = nil // or net/http would guess one
	maps.Copy(header, reply.Header)
	if secondHand {
		delete(header, "Set-Cookie")
		delete(header, "Date")
		delete(header, allowOrigin)
		delete(header, allowCredentials)
		p.allowOrigin(header, r)
	} else {
		p.widen(header, r)
	}
	header["Content-Length"] = []string{strconv.Itoa(len(reply.Body))}
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body)
}

func writeJSON(w http.ResponseWriter, status int, contentType string, value any) {
	w.Header()["Content-Type"] = []string{contentType}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}
