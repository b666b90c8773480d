package proxy

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
)

const (
	allowOrigin      = "Access-Control-Allow-Origin"
	allowCredentials = "Access-Control-Allow-Credentials"
	allowHeaders     = "Access-Control-Allow-Headers"
	requestHeaders   = "Access-Control-Request-Headers"
	requestMethod    = "Access-Control-Request-Method"

	exposedHeaders = "Postern-Message-Id, Postern-State, Idempotent-Replayed, Preference-Applied, Retry-After, Location"

	// policyTTL is how long the backend's word on an origin is used without asking again. While it is down, that is for ever.
	policyTTL     = time.Minute
	policyTimeout = 2 * time.Second

	// maxOrigin is the longest origin that is remembered. A host name has at most 253 bytes.
	maxOrigin = 300
)

// ownHeaders are the request headers that the backend need not know of.
var ownHeaders = []string{"idempotency-key", "prefer"}

// corsPolicy is what the backend allows one web origin. Postern has no policy of its own, but for the origins setting.
type corsPolicy struct {
	origin      string // the origin, or *, or "" if it is not allowed
	credentials bool
	headers     string // "" if not known
	asked       time.Time
}

func policyIn(header http.Header, origin string) corsPolicy {
	if allowed := header.Get(allowOrigin); allowed == origin || allowed == "*" {
		return corsPolicy{origin: allowed, credentials: allowed == origin && header.Get(allowCredentials) == "true", headers: strings.Join(header[allowHeaders], ", ")}
	}
	return corsPolicy{}
}

// foreignOrigin returns a request's origin, unless it has none or it is the site's own.
func foreignOrigin(r *http.Request) string {
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	if origin == "" || strings.EqualFold(host, r.Header.Get("X-Forwarded-Host")) || r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		return ""
	}
	return origin
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get(requestMethod) != ""
}

// knownPolicy returns what is known of an origin without asking, and whether that will do.
func (p *Proxy) knownPolicy(origin string) (policy corsPolicy, fresh bool) {
	listed := p.Config.Load().Origins
	if slices.Contains(listed, origin) {
		return corsPolicy{origin: origin, credentials: true}, true
	}
	policy, _ = p.policies.Get(origin)
	if policy.origin == "" && slices.Contains(listed, "*") {
		return corsPolicy{origin: "*"}, true
	}
	return policy, time.Since(policy.asked) < policyTTL
}

// policy returns what the backend allows a request's origin, asking it with a preflight if need be.
func (p *Proxy) policy(r *http.Request, origin string) corsPolicy {
	policy, fresh := p.knownPolicy(origin)
	// A preflight may name other headers than the last one did.
	if fresh && (policy.asked.IsZero() || !isPreflight(r)) || p.Backend.Unreachable() {
		return policy
	}
	question := &backend.Message{Method: http.MethodOptions, Target: backend.Target(r), Host: r.Host, Header: http.Header{"Origin": {origin}, requestMethod: {r.Method}}}
	if isPreflight(r) {
		question.Header.Set(requestMethod, r.Header.Get(requestMethod))
	}
	if strings.HasPrefix(question.Target, "/_postern/") { // the backend has no such path, so ask of one that takes the same credentials
		like := p.Config.Load().Identity.Request
		if like.IsZero() {
			like = p.Config.Load().Upstream.Probe
		}
		question.Target, _ = like.Expand(nil)
		question.Header.Set(requestMethod, like.Method)
	}
	theirs := slices.DeleteFunc(strings.Split(strings.ToLower(strings.ReplaceAll(r.Header.Get(requestHeaders), " ", "")), ","),
		func(name string) bool { return name == "" || slices.Contains(ownHeaders, name) })
	if len(theirs) > 0 {
		question.Header.Set(requestHeaders, strings.Join(theirs, ","))
	}
	ctx, cancel := context.WithTimeout(r.Context(), policyTimeout)
	defer cancel()
	reply, err := p.Backend.Do(ctx, question)
	if err != nil || reply.Status >= 500 || reply.Status == http.StatusTooManyRequests {
		return policy
	}
	answer := policyIn(reply.Header, origin)
	answer.asked = time.Now()
	if !isPreflight(r) {
		answer.headers = policy.headers
	}
	if len(origin) <= maxOrigin {
		p.policies.Set(origin, answer)
	}
	return answer
}

// learnOrigin remembers an origin that a reply passing through allows, in case the backend goes down before it is asked.
func (p *Proxy) learnOrigin(r *http.Request, reply http.Header) {
	if origin := foreignOrigin(r); origin != "" && len(origin) <= maxOrigin {
		if policy := policyIn(reply, origin); policy.origin != "" {
			p.policies.SetIfAbsent(origin, policy)
		}
	}
}

func (c corsPolicy) apply(header http.Header) {
	header["Vary"] = append(slices.Clip(header["Vary"]), "Origin")
	if c.origin == "" {
		return
	}
	header.Set(allowOrigin, c.origin)
	expose(header)
	if c.credentials {
		header.Set(allowCredentials, "true")
	}
}

func expose(header http.Header) {
	const name = "Access-Control-Expose-Headers"
	header.Set(name, strings.Join(append(slices.Clip(header[name]), exposedHeaders), ", "))
}

// allowOrigin lets a page read a reply of Postern's own if it could have read the backend's.
func (p *Proxy) allowOrigin(header http.Header, r *http.Request) {
	if origin := foreignOrigin(r); origin != "" {
		p.policy(r, origin).apply(header)
	}
}

// widen adds to the backend's own reply to a post: Postern's headers, and an origin that only the origins setting allows.
// Without that, a page whose preflight passed would see a delivered post as a network error.
func (p *Proxy) widen(header http.Header, r *http.Request) {
	origin, listed := foreignOrigin(r), p.Config.Load().Origins
	switch {
	case origin != "" && slices.Contains(listed, origin):
		corsPolicy{origin: origin, credentials: true}.apply(header)
	case header.Get(allowOrigin) != "":
		expose(header)
	case origin != "" && slices.Contains(listed, "*"):
		corsPolicy{origin: "*"}.apply(header)
	}
}

// allowKnownOrigin is allowOrigin for when the backend has just failed to answer.
func (p *Proxy) allowKnownOrigin(header http.Header, r *http.Request) {
	if origin := foreignOrigin(r); origin != "" {
		policy, _ := p.knownPolicy(origin)
		policy.apply(header)
	}
}

// preflight answers for a post or the client API: what the backend allows, and Postern's own headers.
// It reports false, and has written nothing, if the origin is not allowed.
func (p *Proxy) preflight(w http.ResponseWriter, r *http.Request) bool {
	policy := p.policy(r, r.Header.Get("Origin"))
	if policy.origin == "" {
		return false
	}
	headers := r.Header.Get(requestHeaders)
	if policy.headers != "" && !p.Backend.Unreachable() {
		headers = policy.headers + ", Content-Type, Idempotency-Key, Prefer"
	}
	header := w.Header()
	policy.apply(header)
	header.Set(allowHeaders, headers)
	header.Set("Access-Control-Allow-Methods", r.Header.Get(requestMethod))
	header.Set("Access-Control-Max-Age", "60")
	w.WriteHeader(http.StatusNoContent)
	return true
}

// checkOrigin refuses a request that another site may have made with a user's cookies.
func (p *Proxy) checkOrigin(r *http.Request, request *backend.Message) *Problem {
	origin := foreignOrigin(r)
	if origin == "" || !slices.ContainsFunc(p.Config.Load().Identity.Credentials, func(f config.Field) bool {
		return backend.IsCookie(f) && len(request.Values(f)) > 0
	}) || p.policy(r, origin).credentials {
		return nil
	}
	return &Problem{Status: http.StatusForbidden, Code: "origin_not_allowed",
		Detail: "this origin may not use cookies here: the backend does not allow it, and it is not in Postern's origins"}
}
