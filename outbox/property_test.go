package outbox

import (
	"context"
	"errors"
	flags "flag"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/postern/postern/config"
	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/identity"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/presence"
)

const modelConfig = `
secrets: [a secret of thirty-two characters or more]
valkey: {url: %q, durability: none}
upstream: {url: %q, probe: GET /api/ping}
identity: {request: GET /api/me, user: "json:id"}
recipients: {request: "GET /api/rooms/{room}/members", users: "json:members.#.id", headers: {Authorization: Bearer tok-ann}}
limits: {sender_queue: %d}
delivery: {backoff: 1h, max_attempts: 1000, on_failure: %s, max_stall: %s}
routes: [{name: post, match: "POST /{room}", room: "path:room", when_unsure: report %s}]
`

var modelSenders = []string{"ann", "bob"}

// TestTheScriptsAgreeWithAModel plays clients, the operator, the clock and any number of replicas, some of which
// have lost their leases. -rapid.seed and -rapid.checks explore further.
func TestTheScriptsAgreeWithAModel(t *testing.T) {
	if seed := flags.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	valkey, server := testbed.Valkey(t, "appendonly no"), chat.Serve(t, chat.Options{})
	configure := func(m *model) *config.Config {
		choose := func(yes bool, a, b string) string { return map[bool]string{true: a, false: b}[yes] }
		cfg, err := config.Parse("postern.yaml", fmt.Appendf(nil, modelConfig, valkey.URL, server.URL(), modelSenderQueue,
			choose(m.blocks, "block", "continue"), choose(m.stepsAside, "1ms", "never"),
			choose(m.dedupes, `, backend_dedupe: {key: "header:Idempotency-Key", window: 24h}`, "")))
		if err != nil {
			t.Fatal(err)
		}
		return cfg
	}
	o := idleOutbox(t, configure(&model{}))
	var rooms []string // in one shard, where a sender's limit is exact
	for i := 0; len(rooms) < 2; i++ {
		if room := "room" + strconv.Itoa(i); store.ShardOf(room) == 0 {
			rooms = append(rooms, room)
			server.SetMembers(room, modelSenders...)
		}
	}

	rapid.Check(t, func(rt *rapid.T) {
		g := &game{T: rt, o: o, valkey: valkey.Nodes[0], names: rooms, leased: map[string]time.Time{}, model: model{
			dedupes: rapid.Bool().Draw(rt, "dedupes"), blocks: rapid.Bool().Draw(rt, "blocks"), stepsAside: rapid.Bool().Draw(rt, "steps aside"),
			posts: map[string]*modelPost{}, rooms: map[string]*modelRoom{rooms[0]: {}, rooms[1]: {}},
		}}
		o.cfg.Store(configure(&g.model))
		g.same("the flush", g.valkey.Run(t.Context(), "FLUSHALL"), nil)
		rt.Repeat(map[string]func(*rapid.T){
			"": g.compare, "post": g.post, "post more": g.post, "intervene": g.intervene,
			"claim": g.claim, "claim again": g.claimAgain, "settle": g.settle, "settle more": g.settle,
		})
		g.drain()
	})
}

// idleOutbox returns an Outbox that does nothing by itself.
func idleOutbox(t *testing.T, cfg *config.Config) *Outbox {
	t.Helper()
	live, log := &config.Live{}, slog.New(slog.DiscardHandler)
	live.Store(cfg)
	s, err := store.Open(t.Context(), cfg, log)
	tel, telErr := telemetry.New(t.Context(), log, "test", "test")
	if err = errors.Join(err, telErr); err != nil {
		t.Fatal(err)
	}
	b, err := backend.New(live, tel)
	if err != nil {
		t.Fatal(err)
	}
	o := New(live, s, b, identity.New(live, s, b, tel), inbox.New(live, s, b, presence.New(live, s, tel), tel), tel)
	o.posts.turns.limit = func() int { return 0 }
	var wg sync.WaitGroup
	wg.Go(func() { s.Run(t.Context()) })
	wg.Go(func() { b.Run(t.Context()) })
	t.Cleanup(func() { wg.Wait(); o.giveUp(); b.Close(); s.Close() })
	if err := testbed.Await(t.Context(), func(context.Context) error { return errors.Join(b.Status().Down, s.Health().Err) }); err != nil {
		t.Fatal(err)
	}
	return o
}

// A game makes each move in both the outbox and the model.
type game struct {
	*rapid.T
	model

	o      *Outbox
	valkey *testbed.Node
	names  []string
	turns  []*turn              // not settled yet, whether or not they still hold their rooms
	leased map[string]time.Time // when each room's lease was asked for
}

func (g *game) same(what string, got, want any) {
	g.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		g.Fatalf("%s: got %v, and the model has %v", what, got, want)
	}
}

func modelRequest(sender, client string) *backend.Message {
	return &backend.Message{Method: "POST", Target: "/", Header: http.Header{"Authorization": {"Bearer " + chat.Token(sender)}, "Cookie": {client}}}
}

// post makes a new post or a repeat. One with new credentials changes the record under its holder.
func (g *game) post(t *rapid.T) {
	room, sender := rapid.SampledFrom(g.names).Draw(t, "room"), rapid.SampledFrom(modelSenders).Draw(t, "sender")
	key, client := rapid.SampledFrom([]string{"1", "2", "3", "4"}).Draw(t, "key"), rapid.SampledFrom([]string{"a=1", "a=2"}).Draw(t, "cookie")
	s := &Submission{
		ID: ID(sender, "", "post", room, key), Route: g.o.cfg.Load().Routes[0], Caller: identity.Identity{User: sender},
		Room: room, Key: key, Request: modelRequest(sender, client),
	}
	if g.posts[s.ID] == nil && rapid.Bool().Draw(t, "with a turn to spare") {
		g.postAndClaim(s)
		return
	}
	_, err := g.o.Accept(t.Context(), s)
	g.same("Accept", err, g.accept(s.ID, room, sender))
}

// postAndClaim is Accept up to the point at which it would start on the post.
func (g *game) postAndClaim(s *Submission) {
	p, err := g.o.newPost(g.Context(), s)
	g.same("newPost", err, nil)
	c, idle, asked := joining(noPost, p), len(g.rooms[s.Room].line) == 0, time.Now()
	c.token = newToken()
	got, _, err := g.o.offer(g.Context(), c, g.o.senderLoad(g.Context(), p.Sender))
	g.same("offer", err, g.accept(s.ID, s.Room, p.Sender))
	g.same("whether the room was claimed", got != nil, idle && err == nil)
	if got != nil {
		g.take(got, asked)
		streams, err := g.o.store.Do(g.Context(), "EXISTS", c.shard.Key(postLine.stream+s.Room))
		g.same("a solo post's streams", []any{store.Int(streams), err}, []any{0, nil})
	}
}

func (g *game) intervene(t *rapid.T) {
	if len(g.posts) == 0 {
		return
	}
	p := g.posts[rapid.SampledFrom(slices.Sorted(maps.Keys(g.posts))).Draw(t, "post")]
	var got, want error
	action := rapid.SampledFrom([]string{"Resend", "Withdraw", "Discard", "MarkDelivered"}).Draw(t, "action")
	switch action {
	case "Resend":
		_, got = g.o.Resend(t.Context(), p.id, modelRequest(p.sender, "a=3"))
		want = g.resend(p)
	case "Withdraw":
		_, got = g.o.Withdraw(t.Context(), p.id)
		want = g.withdraw(p)
	case "Discard":
		_, got = g.o.Discard(t.Context(), p.id)
		want = g.discard(p)
	default:
		_, got = g.o.MarkDelivered(t.Context(), p.id, "")
		want = g.markDelivered(p)
	}
	g.same(action, got, want)
}

func (g *game) claim(t *rapid.T) {
	g.claimRoom(rapid.SampledFrom(g.names).Draw(t, "room"), rapid.Bool().Draw(t, "after every lease and backoff"))
}

func (g *game) claimRoom(room string, later bool) {
	r, due := g.rooms[room], store.ShardOf(room).Key(postLine.due)
	if score, _ := g.o.store.Do(g.Context(), "ZSCORE", due, room); later {
		if at, err := score.AsFloat64(); err == nil && at < 1e18 {
			_, _ = g.o.store.Do(g.Context(), "ZADD", due, "0", room)
		}
	}
	asked := time.Now()
	got := g.o.claim(room, newToken())
	switch {
	case !r.movable(), !later && r.holder != "" && time.Since(g.leased[room]) < leaseLength:
		g.same("a claim", got != nil, false)
	case later, r.holder == "" && !r.line[0].waiting && !g.stepsAside:
		g.same("a claim", got != nil, true)
	}
	if got != nil {
		r.orphaned = r.holder != ""
		g.take(got, asked)
	}
}

// claimAgain is a holder that lost Valkey's answer to its claim.
func (g *game) claimAgain(*rapid.T) {
	i := slices.IndexFunc(g.turns, func(turn *turn) bool { return g.rooms[turn.room].holder == turn.token })
	if i < 0 {
		return
	}
	old, asked := g.turns[i], time.Now()
	g.turns = slices.Delete(g.turns, i, i+1)
	got := g.o.claim(old.room, old.token)
	g.same("a claim under the same token", got != nil, true)
	g.take(got, asked)
}

func (g *game) take(t *turn, asked time.Time) {
	t.timer.Stop() // it is never renewed
	r := g.rooms[t.room]
	g.same("the post that was claimed", t.post.ID, r.line[0].id)
	g.same("whether it is an orphan", t.orphaned != 0, r.orphaned)
	r.holder, g.leased[t.room], g.turns = t.token, asked, append(g.turns, t)
}

func (g *game) settle(t *rapid.T) {
	if len(g.turns) == 0 {
		return
	}
	outcomes := []backend.Outcome{backend.Delivered, backend.NotTaken, backend.Unsure, backend.Refused, ""}
	g.settleTurn(rapid.IntRange(0, len(g.turns)-1).Draw(t, "turn"), rapid.SampledFrom(outcomes).Draw(t, "outcome"), rapid.Bool().Draw(t, "more"))
}

func (g *game) settleTurn(i int, outcome backend.Outcome, more bool) {
	t := g.turns[i]
	g.turns = slices.Delete(g.turns, i, i+1)
	t.route, t.request, t.owed = g.o.cfg.Load().Routes[0], modelRequest(t.post.Sender, ""), time.Hour
	if t.orphaned != 0 {
		outcome = ""
	}
	if outcome != "" {
		reply := &backend.Message{Status: http.StatusTeapot}
		t.attempt = &attempt{Result: backend.Result{Outcome: outcome, Reply: reply, Plain: reply}, began: store.Now(), took: time.Hour}
	}
	if g.stepsAside {
		time.Sleep(2 * time.Millisecond) // so that anyone behind has waited max_stall
	}
	r, asked := g.rooms[t.room], time.Now()
	holds := r.holder == t.token
	next := g.o.settle(t, more)
	switch {
	case holds:
		g.same("whether the next post was claimed", next != nil, g.model.settle(r, outcome) && more && r.movable())
	case next != nil: // having lost the room, it claims like anyone else
		g.same("whether the room was free", r.holder == "" || time.Since(g.leased[t.room]) >= leaseLength, true)
		r.orphaned = r.holder != ""
	}
	if next != nil {
		g.take(next, asked)
	}
}

func (g *game) compare(*rapid.T) {
	for id, want := range g.posts {
		got, err := g.o.Get(g.Context(), id)
		g.same("Get", err, nil)
		g.same(id+"'s state, mark, place in line and attempts",
			[]any{got.State, got.Status() == Sending, got.inLine, got.Attempts}, []any{want.state, g.marked(want), g.inLine(want), want.attempts})
	}
	for name, room := range g.rooms {
		var got, want []string
		for _, p := range room.line {
			want = append(want, p.id)
		}
		for after := ""; ; { // a page for each post, so that every cursor is used
			entries, _, err := g.o.lineEntries(g.Context(), name, after, 1)
			g.same("lineEntries", err, nil)
			if len(entries) == 0 || len(got) > len(want) {
				break
			}
			got, after = append(got, entries[0].id), entries[0].cursor
		}
		g.same(name+"'s line", got, want)
		depth, err := g.o.Depth(g.Context(), name)
		g.same(name+"'s depth", []any{depth, err}, []any{len(want), nil})
	}
}

// drain delivers all that can be, and then wants each ending in the inboxes once, and no line left behind.
func (g *game) drain() {
	for _, room := range g.names {
		for r := g.rooms[room]; len(r.line) > 0; {
			if head := r.line[0]; !r.movable() {
				_, err := g.o.Discard(g.Context(), head.id)
				g.same("Discard", err, g.discard(head))
				continue
			}
			g.claimRoom(room, true)
			g.settleTurn(len(g.turns)-1, backend.Delivered, false)
		}
		g.o.fanout(room, func() {})
	}
	g.compare(g.T)
	for _, user := range modelSenders {
		page, err := g.o.inbox.Read(g.Context(), inbox.Query{User: user, Limit: inbox.MaxPage})
		g.same("Read", err, nil)
		for _, room := range g.names {
			var got []ending
			for _, row := range page.Rows {
				if row.Room == room {
					got = append(got, ending{row.Type, row.Sender})
				}
			}
			g.same(user+"'s rows in "+room, got, slices.DeleteFunc(slices.Clone(g.rooms[room].endings), func(e ending) bool {
				return e.kind != inbox.Message && e.sender != user
			}))
		}
	}
	keys, err := g.valkey.Do(g.Context(), "KEYS", "*")
	g.same("KEYS", err, nil)
	g.same("the lines' keys", slices.DeleteFunc(store.Strings(keys), outlivesLines.MatchString), []string{})
}

var outlivesLines = regexp.MustCompile(`\}:((post|request|stall|inbox|watermark|members):.*|meta|stamp|troubles|events:(position|due))$`)
