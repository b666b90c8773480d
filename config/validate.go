package config

import (
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/net/http/httpguts"
)

// require reports a fault unless ok. It points at the key or, if that was left out, at the section that lacks it.
func (d *decoder) require(ok bool, key, format string, args ...any) {
	if ok {
		return
	}
	at := key
	for d.places[at] == (place{}) {
		at = at[:max(strings.LastIndex(at, "."), 0)]
	}
	d.report(d.places[at], key, format, args...)
}

func (d *decoder) validate(c *Config) {
	d.validateEdge(c)
	d.validateStorage(c)
	d.validateIdentity(&c.Identity)
	d.require(len(c.Routes) > 0, "routes", "name a preset, or add a route with match and room")
	for i, r := range c.Routes {
		d.validateRoute(c, r, "routes."+strconv.Itoa(i))
	}
	d.validateInbox(c)
	d.validateNumbers(c)
}

// defaultPort finds a port that browsers leave out of an origin.
var defaultPort = regexp.MustCompile(`^(?:(http://.*):80|(https://.*):443)$`)

func (d *decoder) validateEdge(c *Config) {
	u := c.Upstream.URL.URL
	d.require(u != nil, "upstream.url", "required: the backend's address, as in http://127.0.0.1:9000")
	d.require(u == nil || u.User == nil && u.RawQuery == "" && u.Fragment == "", "upstream.url", "give only a scheme, a host and perhaps a path")
	d.require(httpguts.ValidHostHeader(c.Upstream.Host), "upstream.host", "not a host name")
	d.validateRequest(c.Upstream.Probe, "upstream.probe")
	_, err := c.Upstream.TLS.Load()
	d.require(err == nil, "upstream.tls", "%v", err)
	if c.TLS != nil {
		_, err := c.TLS.Load()
		d.require(err == nil, "tls", "%v", err)
	}
	for i, origin := range c.Origins {
		c.Origins[i] = defaultPort.ReplaceAllString(strings.ToLower(strings.TrimSuffix(origin, "/")), "$1$2")
		o, err := url.Parse(c.Origins[i])
		d.require(origin == "*" || err == nil && o.Host != "" && o.Path == "" && !strings.Contains(origin, "*"), "origins."+strconv.Itoa(i),
			"%q is not an origin: write it as in https://chat.example.com", origin)
	}
	d.require(c.Admin.Token == "" || len(c.Admin.Token) >= 16, "admin.token", "too short: use 16 or more characters")
	d.require(c.Listen != c.Admin.Listen || strings.HasSuffix(string(c.Listen), ":0"), "admin.listen", "must differ from listen")
	d.require(c.Rollout.Percent == nil || *c.Rollout.Percent <= 100, "rollout.percent", "must be from 0 to 100")
}

func (d *decoder) validateStorage(c *Config) {
	d.require(c.DataDir != "", "data_dir", "must name a folder")
	for i, secret := range c.Secrets {
		d.require(len(secret) >= 32, "secrets."+strconv.Itoa(i), "too short: use 32 or more characters, as from `openssl rand -hex 32`")
	}
	if c.Valkey.URL == "" {
		d.require(c.Valkey.MinReplicas == nil || *c.Valkey.MinReplicas == 0, "valkey.min_replicas", "Postern's own Valkey has no replicas: set valkey.url")
		return
	}
	d.require(len(c.Secrets) > 0, "secrets", "required with valkey.url, and the same on every replica: "+
		"add `secrets: [\"${POSTERN_SECRET}\"]` and set that to the output of `openssl rand -hex 32`")
	options, err := valkey.ParseURL(c.Valkey.URL)
	d.require(err == nil, "valkey.url", "not a Valkey URL: write it as in valkey://127.0.0.1:6379, or valkeys:// for TLS")
	d.require(err != nil || options.TLSConfig != nil || c.Valkey.TLS == ClientTLS{}, "valkey.tls", "has no effect unless valkey.url starts with valkeys://")
	_, err = c.Valkey.TLS.Load()
	d.require(err == nil, "valkey.tls", "%v", err)
}

func (d *decoder) validateIdentity(i *Identity) {
	d.require(!i.Trusted || i.Request.IsZero(), "identity.trusted", "a trusted request needs no identity.request: remove one of the two")
	d.require(i.Named() || !i.Trusted && i.Request.IsZero(), "identity.user", "required: say where the user's id is, as in json:id")
	d.require(!i.Named() || i.Trusted || !i.Request.IsZero(), "identity.request",
		"required: a request that tells who is calling, as in GET /api/me; or set `trusted: true` if the post itself says so")
	d.validateRequest(i.Request, "identity.request")
	d.require(len(i.Credentials) > 0 && !i.Credentials.Reads(Param, Const), "identity.credentials", "list header:, cookie:, query:, form: or json: fields")
	d.require(i.Request.Method != http.MethodGet || !i.Credentials.Reads(Form, JSON), "identity.credentials",
		"form: and json: credentials travel in a body, so identity.request must be a POST")
}

func (d *decoder) validateInbox(c *Config) {
	const needsUsers = "needs identity, since inboxes belong to user ids"
	if r := c.Recipients; r != nil {
		d.require(c.Identity.Named(), "recipients", needsUsers)
		d.require(len(r.Users) > 0, "recipients.users", "required: say where the user ids are, as in json:members.#.id")
		d.validateRequest(r.Request, "recipients.request", "room")
		d.validateRequest(r.Otherwise, "recipients.otherwise", "room")
		d.require(r.Otherwise.IsZero() || !r.Request.IsZero(), "recipients.otherwise", "needs recipients.request")
		d.validateHeaders(r.Headers, "recipients.headers")
		if p := r.Paging; p != nil {
			where := slices.Concat(p.Page, p.Offset, p.Cursor)
			d.require(len(where) == 1, "recipients.paging", "give one of page, offset and cursor, as in `page: query:page`")
			d.require(!where.Reads(Param, Const), "recipients.paging", "Postern cannot write to a path: or const: field")
			d.require((len(p.Cursor) > 0) == (len(p.Next) > 0), "recipients.paging", "cursor and next go together")
			d.require(!r.Request.IsZero(), "recipients.paging", "needs recipients.request")
		}
	}
	if e := c.Inbox.Expand; e != nil {
		d.require(!e.Request.IsZero(), "inbox.expand.request", "required, as in GET /api/rooms/{room}/messages/{event_id}")
		d.validateRequest(e.Request, "inbox.expand.request", "room", "event_id")
	}
	if p := c.Push; p != nil {
		d.require(c.Identity.Named(), "push", needsUsers)
		d.require(p.URL.URL != nil, "push.url", "required")
		d.require(p.After.Duration < c.Inbox.Retention.Duration, "push.after", "must be less than inbox.retention, or the rows are gone first")
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(p.Secret, "whsec_"))
		d.require(err == nil && len(key) >= 24, "push.secret", "write whsec_ and then the output of `openssl rand -base64 32`")
	}
}

func (d *decoder) validateNumbers(c *Config) {
	l := &c.Limits
	positive := map[string]int64{
		"delivery.timeout": c.Delivery.Timeout.Milliseconds(), "delivery.expire_after": c.Delivery.ExpireAfter.Milliseconds(),
		"delivery.remember": c.Delivery.Remember.Milliseconds(), "delivery.linger": c.Delivery.Linger.Milliseconds(),
		"delivery.max_attempts": int64(c.Delivery.MaxAttempts), "delivery.concurrency": int64(c.Delivery.Concurrency),
		"limits.body": int64(l.Body), "limits.key": int64(l.Key), "limits.headers": int64(l.Headers),
		"limits.sender_queue": int64(l.SenderQueue), "limits.room_queue": int64(l.RoomQueue), "limits.waiting": int64(l.Waiting),
		"limits.sessions": int64(l.Sessions), "limits.user_sessions": int64(l.UserSessions), "limits.identity_checks": int64(l.IdentityChecks),
		"limits.sender_bytes": int64(l.SenderBytes), "identity.ttl": c.Identity.TTL.Milliseconds(),
		"inbox.retention": c.Inbox.Retention.Milliseconds(), "inbox.max_rows": int64(c.Inbox.MaxRows),
	}
	for _, key := range slices.Sorted(maps.Keys(positive)) {
		d.require(positive[key] > 0, key, "must be more than zero")
	}
	d.require(c.Presence.Lease.Duration >= 300*time.Millisecond, "presence.lease", "must be at least 300ms")
	d.require(l.SenderQueue <= 1_000_000, "limits.sender_queue", "must be at most 1000000")
	d.require(l.SenderBytes <= 4<<30, "limits.sender_bytes", "must be at most 4GiB")
	d.require(l.Body <= 256<<20, "limits.body", "must be at most 256MiB")
	d.require(l.Buffer >= l.Body, "limits.buffer", "must be at least limits.body, %s", l.Body)
}

func (d *decoder) validateRequest(r Request, key string, allowed ...string) {
	for _, found := range placeholder.FindAllStringSubmatch(r.Target, -1) {
		d.require(slices.Contains(allowed, found[1]), key, "{%s} is not known here; the known placeholders are %v", found[1], allowed)
	}
}

func (d *decoder) validateHeaders(headers map[string]string, key string) {
	for name, value := range headers {
		d.require(httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value), key+"."+name, "not a valid header")
	}
}
