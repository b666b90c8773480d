// Package config reads Postern's YAML file: its schema, presets and validation.
//
// A field's json tag is its key in the file, and its doc tag is the text that editors show.
// A Config is never changed once Load has returned it.
package config

import (
	"hash/crc32"
	"slices"
	"sync/atomic"
	"time"
)

// Config is the whole file.
type Config struct {
	Preset         string      `json:"preset" doc:"A built-in description of a known backend. Other keys override it."`
	Mode           string      `json:"mode" enum:"queue,shadow,bypass" doc:"queue stores and forwards posts; shadow only reports what it would do; bypass lets posts go direct."`
	Rollout        Rollout     `json:"rollout" doc:"The rooms that are queued while mode is queue. Default: all."`
	Listen         Address     `json:"listen" doc:"Where clients connect."`
	TLS            *KeyPair    `json:"tls" doc:"Serve HTTPS on listen."`
	TrustedProxies []Network   `json:"trusted_proxies" doc:"Addresses or CIDR ranges whose forwarding headers are believed."`
	Origins        []string    `json:"origins" doc:"Web origins that are allowed without asking the backend. * allows all, without cookies."`
	ShutdownDelay  Duration    `json:"shutdown_delay" doc:"How long Postern goes on taking requests after /readyz has begun to fail, for a load balancer to notice."`
	Admin          Admin       `json:"admin" doc:"The console, operator API, /metrics, /healthz and /readyz."`
	DataDir        Path        `json:"data_dir" doc:"Holds Postern's own Valkey and generated secrets."`
	Secrets        []string    `json:"secrets" doc:"32 or more characters each. The first seals; all open."`
	Log            Log         `json:"log" doc:"What is written to standard error."`
	Valkey         Valkey      `json:"valkey" doc:"Where Postern keeps its data."`
	Upstream       Upstream    `json:"upstream" doc:"The chat backend."`
	Identity       Identity    `json:"identity" doc:"How to learn who is calling."`
	Routes         []*Route    `json:"routes" doc:"The requests that are posts."`
	Recipients     *Recipients `json:"recipients" doc:"How to list a room's members. Absent: no fan-out."`
	Delivery       Delivery    `json:"delivery" doc:"The retry policy."`
	Limits         Limits      `json:"limits" doc:"What callers can make Postern hold."`
	Inbox          Inbox       `json:"inbox" doc:"Each user's rows."`
	Presence       Presence    `json:"presence" doc:"Who is online."`
	Push           *Push       `json:"push" doc:"A webhook for rows that go unacknowledged."`
}

// Live holds the configuration in force, which a reload replaces whole.
type Live = atomic.Pointer[Config]

// Values of Config.Mode.
const (
	ModeQueue  = "queue"
	ModeShadow = "shadow"
	ModeBypass = "bypass"
)

// Rollout chooses the rooms whose posts are queued.
type Rollout struct {
	Percent *int     `json:"percent" doc:"The share of rooms, chosen by hash. Default: 100, or 0 if rooms is set."`
	Rooms   []string `json:"rooms" doc:"Rooms that are queued whatever their hash."`
}

// All reports whether every room is chosen.
func (r *Rollout) All() bool { return r.percent() == 100 }

// Includes reports whether a room is chosen. Raising the percentage never drops one.
func (r *Rollout) Includes(room string) bool {
	return r.All() || int(crc32.ChecksumIEEE([]byte(room))%100) < r.percent() || slices.Contains(r.Rooms, room)
}

func (r *Rollout) percent() int {
	switch {
	case r.Percent != nil:
		return *r.Percent
	case r.Rooms != nil:
		return 0
	}
	return 100
}

// Admin is the operator's listener.
type Admin struct {
	Listen   Address `json:"listen" doc:"Where operators connect. Keep it private."`
	Token    string  `json:"token" doc:"16 or more characters. Default: derived from the first secret."`
	TraceURL string  `json:"trace_url" doc:"A link to a trace, with {trace_id}."`
}

// Log shapes what Postern writes to standard error.
type Log struct {
	Level  string `json:"level" enum:"debug,info,warn,error"`
	Format string `json:"format" enum:"text,json"`
}

// Valkey says where Postern keeps its data.
type Valkey struct {
	URL         string `json:"url" doc:"A single server, Sentinel (?master_set=NAME) or Cluster. Absent: Postern runs its own in data_dir."`
	Login       `json:",inline"`
	Sentinel    Login     `json:"sentinel" doc:"The login for the Sentinels themselves."`
	TLS         ClientTLS `json:"tls" doc:"Used with a valkeys:// URL."`
	Durability  string    `json:"durability" enum:"verify,assume,none" doc:"verify refuses a server that can lose a write; assume suits one that hides CONFIG."`
	MinReplicas *int      `json:"min_replicas" doc:"Replicas that must sync each write. Default: 1 where failover is possible, else 0."`
	MaxMemory   Size      `json:"max_memory" doc:"For Postern's own Valkey. Past it, new posts are refused."`
}

// Login is a Valkey ACL user.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// Upstream is the chat backend.
type Upstream struct {
	URL   URL       `json:"url" doc:"Its address. A path here is put before every request's path."`
	Host  string    `json:"host" doc:"The Host header that it is sent. Default: the client's."`
	Probe Request   `json:"probe" doc:"A harmless request. Any reply below 500 means up."`
	TLS   ClientTLS `json:"tls" doc:"Used with an https:// URL."`
}

// Identity says how to learn who is calling.
type Identity struct {
	Credentials Selector `json:"credentials" doc:"All that the backend reads to decide who is calling, impersonation parameters too."`
	Request     Request  `json:"request" doc:"A request that the backend answers with the caller's id."`
	User        Selector `json:"user" doc:"The user's id in that reply or, if trusted, in the post."`
	Device      Selector `json:"device" doc:"Likewise the device, where keys are per device."`
	Trusted     bool     `json:"trusted" doc:"The request itself says who is calling, as behind a gateway."`
	Logout      []Match  `json:"logout" doc:"Requests after which the credentials are checked again."`
	TTL         Duration `json:"ttl" doc:"How long a check is believed."`
	Stale       Duration `json:"stale" doc:"How old a check may be and still queue posts while the backend is down."`
}

// Named reports whether callers have user ids, and so inboxes.
func (i *Identity) Named() bool { return len(i.User) > 0 }

// Asserted returns the fields in which a request itself says who is calling, if it is trusted to.
func (i *Identity) Asserted() Selector {
	if !i.Trusted {
		return nil
	}
	return slices.Concat(i.User, i.Device)
}

// Recipients says how to list a room's members.
type Recipients struct {
	Request   Request           `json:"request" doc:"May use {room}. Absent: users reads the backend's reply to the post."`
	Otherwise Request           `json:"otherwise" doc:"Asked if request is refused, for a backend that lists some kinds of room elsewhere."`
	Users     Selector          `json:"users" doc:"The list of user ids in the reply."`
	Headers   map[string]string `json:"headers" doc:"A service account's credentials. Default: a sender's."`
	Paging    *Paging           `json:"paging" doc:"How to walk a list that comes in pages."`
	CacheTTL  Duration          `json:"cache_ttl" doc:"Reuse a list for this long. Default: always fetch one after the post was delivered."`
}

// Paging walks a member list. Exactly one of Page, Offset and Cursor is set.
type Paging struct {
	Page   Selector `json:"page" doc:"Where the request takes a page number."`
	Offset Selector `json:"offset" doc:"Where the request takes the number of members to skip."`
	Cursor Selector `json:"cursor" doc:"Where the request takes a cursor."`
	First  int      `json:"first" doc:"The number of the first page."`
	Size   int      `json:"size" doc:"A page shorter than this is the last. Default: read until a page adds nobody."`
	Next   Selector `json:"next" doc:"The next cursor in the reply."`
}

// Delivery is the retry policy.
type Delivery struct {
	Wait        Duration `json:"wait" doc:"How long a plain post waits for the backend's own reply."`
	Timeout     Duration `json:"timeout" doc:"One attempt."`
	MaxAttempts int      `json:"max_attempts" doc:"For faults particular to one message. Outages and not-taken replies use none."`
	Backoff     Backoff  `json:"backoff" doc:"The first and the longest pause between attempts, as in: 1s to 30s."`
	ExpireAfter Duration `json:"expire_after" doc:"Then a queued post fails as expired."`
	Linger      Duration `json:"linger" doc:"A post whose sender has seen only errors is withdrawn this long after its last repeat."`
	OnFailure   string   `json:"on_failure" enum:"continue,block" doc:"block makes a room wait for the sender or the operator after a post ends badly."`
	MaxStall    Patience `json:"max_stall" doc:"How long one sender may hold up a room, in five minutes, before stepping aside; or never."`
	Concurrency int      `json:"concurrency" doc:"Attempts in flight for each replica."`
	Remember    Duration `json:"remember" doc:"How long a key is kept after its post ends."`
}

// Blocks reports whether a post that ends badly stops its room.
func (d *Delivery) Blocks() bool { return d.OnFailure == "block" }

// Limits bound what callers can make Postern hold.
type Limits struct {
	Body           Size `json:"body" doc:"One post's body."`
	Key            int  `json:"key" doc:"Bytes in one idempotency key."`
	Headers        Size `json:"headers" doc:"One request's line and headers."`
	SenderQueue    int  `json:"sender_queue" doc:"Posts queued for one sender, over all rooms."`
	SenderBytes    Size `json:"sender_bytes" doc:"Bytes queued for one sender, over all rooms."`
	RoomQueue      int  `json:"room_queue" doc:"Posts queued for one room."`
	Buffer         Size `json:"buffer" doc:"Memory for posts that are being received, on each replica."`
	Waiting        int  `json:"waiting" doc:"Callers that wait for the backend's reply, on each replica."`
	Sessions       int  `json:"sessions" doc:"Sockets and long polls, on each replica."`
	UserSessions   int  `json:"user_sessions" doc:"Sockets and long polls of one user, on each replica."`
	IdentityChecks int  `json:"identity_checks" doc:"Identity requests in flight, on each replica."`
}

// Inbox shapes each user's rows.
type Inbox struct {
	Retention Duration `json:"retention" doc:"How long a row is kept."`
	MaxRows   int      `json:"max_rows" doc:"For each user."`
	Preview   string   `json:"preview" doc:"A fixed phrase that every message row carries."`
	Expand    *Expand  `json:"expand" doc:"How to fetch one message for expand=true."`
}

// Expand fetches one message under its reader's credentials.
type Expand struct {
	Request Request  `json:"request" doc:"May use {room} and {event_id}."`
	Message Selector `json:"message" doc:"The message in the reply. Default: all of it."`
}

// Presence tracks who is online.
type Presence struct {
	Lease Duration `json:"lease" doc:"For each session. Heartbeats come three times in a lease."`
}

// Push is the webhook for users whose rows go unacknowledged.
type Push struct {
	URL    URL      `json:"url" doc:"Where the webhook is called."`
	Secret string   `json:"secret" doc:"A Standard Webhooks secret: whsec_ and 24 to 64 bytes in base64."`
	After  Duration `json:"after" doc:"How long a row may go unacknowledged. Default: 30s."`
}

// Route returns the route of that name, or nil.
func (c *Config) Route(name string) *Route {
	for _, r := range c.Routes {
		if r.Name == name {
			return r
		}
	}
	return nil
}

func defaults() *Config {
	const day = 24 * time.Hour
	return &Config{
		Mode:          ModeQueue,
		Listen:        "127.0.0.1:8080",
		Admin:         Admin{Listen: "127.0.0.1:8081"},
		DataDir:       "postern-data",
		ShutdownDelay: Duration{time.Second},
		Log:           Log{Level: "info", Format: "text"},
		Valkey:        Valkey{Durability: "verify", MaxMemory: 2 << 30},
		Upstream:      Upstream{Probe: Request{Method: "GET", Target: "/"}},
		Identity: Identity{
			Credentials: Selector{{Header, "Authorization"}, {Header, "Cookie"}},
			TTL:         Duration{time.Minute},
			Stale:       Duration{day},
		},
		Delivery: Delivery{
			Wait:        Duration{10 * time.Second},
			Timeout:     Duration{30 * time.Second},
			MaxAttempts: 5,
			Backoff:     Backoff{time.Second, 30 * time.Second},
			ExpireAfter: Duration{day},
			Linger:      Duration{5 * time.Minute},
			OnFailure:   "continue",
			MaxStall:    Patience{30 * time.Second},
			Concurrency: 256,
			Remember:    Duration{day},
		},
		Limits: Limits{
			Body: 1 << 20, Key: 255, Headers: 64 << 10,
			SenderQueue: 1000, SenderBytes: 16 << 20, RoomQueue: 10000,
			Buffer: 256 << 20, Waiting: 10000, Sessions: 50000, UserSessions: 100, IdentityChecks: 64,
		},
		Inbox:    Inbox{Retention: Duration{7 * day}, MaxRows: 10000},
		Presence: Presence{Lease: Duration{30 * time.Second}},
	}
}

func (p *Push) setDefaults() { p.After.Duration = 30 * time.Second }
