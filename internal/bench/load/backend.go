// Package load plays both the chat backend and its users, and audits what a proxy did between them.
// It shares the machine with what it measures, so it does as little for each request as it can.
package load

import (
	"bytes"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

const bearer = "Bearer tok-"

// Backend is a chat API that keeps a ledger in place of messages. Its zero value is ready to Serve.
//
//	GET  /api/ping                   a fixed 1 KiB reply
//	GET  /api/me                     {"id":"u7"} for "Authorization: Bearer tok-u7"
//	POST /api/rooms/{room}/messages  201 {"id":"m12"}; it honours Idempotency-Key
//	GET  /api/rooms/{room}/members   {"members":[{"id":"u7"},…]}
type Backend struct {
	// Down makes every call fail with 503.
	Down atomic.Bool
	// The calls that it has had, by kind.
	Pings, Identities, Posts, Rosters atomic.Int64

	events atomic.Int64
	runs   sync.Map // *Run by name
}

// Serve answers until the listener is closed.
func (b *Backend) Serve(listener net.Listener) { serve(listener, b.handle) }

func serve(listener net.Listener, handler fasthttp.RequestHandler) {
	server := &fasthttp.Server{Handler: handler, NoDefaultServerHeader: true, Logger: silent{}}
	_ = server.Serve(listener) // it fails only by being closed
}

type silent struct{}

func (silent) Printf(string, ...any) {}

var pingReply = bytes.Repeat([]byte("x"), 1024)

func (b *Backend) handle(c *fasthttp.RequestCtx) {
	if b.Down.Load() {
		c.SetStatusCode(fasthttp.StatusServiceUnavailable)
		return
	}
	if string(c.Path()) == "/api/ping" {
		b.Pings.Add(1)
		c.Response.SetBodyRaw(pingReply)
		return
	}
	c.SetContentType("application/json")
	user, ok := strings.CutPrefix(string(c.Request.Header.Peek("Authorization")), bearer)
	if !ok {
		c.SetStatusCode(fasthttp.StatusUnauthorized)
		return
	}
	if string(c.Path()) == "/api/me" {
		b.Identities.Add(1)
		c.SetBodyString(`{"id":"` + user + `"}`)
		return
	}
	name, leaf, _ := strings.Cut(strings.TrimPrefix(string(c.Path()), "/api/rooms/"), "/")
	switch run, room := b.find(name); {
	case run != nil && leaf == "messages" && c.IsPost():
		b.Posts.Add(1)
		time.Sleep(run.Delay)
		event, ok := run.store(room, user, c.Request.Header.Peek("Idempotency-Key"), c.PostBody())
		if !ok {
			c.SetStatusCode(fasthttp.StatusBadRequest)
			return
		}
		c.SetStatusCode(fasthttp.StatusCreated)
		c.SetBodyString(`{"id":"` + eventID(event) + `"}`)
	case run != nil && leaf == "members":
		b.Rosters.Add(1)
		c.Response.SetBodyRaw(run.rooms[room].roster)
	default:
		c.SetStatusCode(fasthttp.StatusNotFound)
	}
}

// find returns the run that a room belongs to, or nil, and the room's number in it.
func (b *Backend) find(room string) (*Run, int) {
	name, digits, _ := strings.Cut(room, "-r")
	number, err := strconv.ParseUint(digits, 10, 31)
	found, _ := b.runs.Load(name)
	if run, ok := found.(*Run); ok && err == nil && int(number) < run.Rooms {
		return run, int(number)
	}
	return nil, 0
}

func eventID(event int64) string { return "m" + strconv.FormatInt(event, 10) }
