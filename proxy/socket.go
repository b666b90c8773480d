package proxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/identity"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/presence"
)

const (
	// statusUnauthorized closes a socket whose credentials the backend no longer accepts.
	statusUnauthorized websocket.StatusCode = 4401

	writeTimeout = 10 * time.Second
)

// socket is one client's WebSocket. While idle it has a single goroutine, its reader; hints and heartbeats borrow others.
type socket struct {
	*Proxy
	conn        *websocket.Conn
	session     *presence.Session
	user        string
	credentials []byte // a backend.Message, encoded since that is a tenth of the size
	heartbeat   *time.Timer

	mu            sync.Mutex
	pending, sent string // cursors: hints that come during a write merge into the next
	writing       bool
	closed        bool
}

// live upgrades to a socket. It subscribes before it reads the first cursor, so no row can fall between the two.
func (p *Proxy) live(c *call) error {
	if !strings.EqualFold(c.Request().Header.Get("Upgrade"), "websocket") {
		return &Problem{Status: http.StatusUpgradeRequired, Code: "not_a_socket", Detail: "this is a WebSocket; without one, long-poll the inbox"}
	}
	if p.draining.Err() != nil {
		return unavailable("shutting_down", "this replica is shutting down")
	}
	s := &socket{Proxy: p, user: c.User, credentials: store.Encode(p.credentialsOf(c.request)), writing: true}
	var err error
	if s.session, err = p.Presence.Join(c.ctx, c.User, s.hint); err != nil {
		return err
	}
	head, err := p.Inbox.Head(c.ctx, c.User)
	if err != nil {
		s.session.Leave(c.ctx)
		return err
	}
	// The origin has been checked, by rules that the library's cannot express.
	if s.conn, err = websocket.Accept(smallBuffers{c.Response()}, c.Request(), &websocket.AcceptOptions{InsecureSkipVerify: true}); err != nil {
		s.session.Leave(c.ctx)
		return nil // Accept has answered
	}
	s.hint(head.String())
	s.flush()
	// The first heartbeat comes early by a random amount, so that clients who connect together do not beat together.
	every := p.Presence.Heartbeat()
	s.mu.Lock()
	s.heartbeat = time.AfterFunc(every/2+rand.N(every/2), s.beat)
	s.mu.Unlock()
	p.sockets.Go(s.read) // returning frees all that net/http holds for the request
	return nil
}

// read lets the library see pongs and close frames, and clears up when the socket ends.
func (s *socket) read() {
	defer context.AfterFunc(s.draining, func() { _ = s.conn.Close(websocket.StatusGoingAway, "shutting down") })()
	s.conn.SetReadLimit(1024)
	for {
		_, message, err := s.conn.Reader(context.Background())
		if err == nil {
			_, err = io.Copy(io.Discard, message)
		}
		if err != nil {
			break
		}
	}
	_ = s.conn.CloseNow()
	s.mu.Lock()
	s.closed = true
	s.heartbeat.Stop()
	s.mu.Unlock()
	s.session.Leave(context.Background())
}

// hint queues a cursor for the client. It does not block.
func (s *socket) hint(cursor string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = max(s.pending, cursor)
	if !s.writing {
		s.writing = true
		go s.flush()
	}
}

func (s *socket) flush() {
	for {
		s.mu.Lock()
		cursor := s.pending
		s.pending, s.sent, s.writing = "", cmp.Or(cursor, s.sent), cursor != ""
		s.mu.Unlock()
		if cursor == "" {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
		// A failed write closes the connection, and the reader sees that.
		_ = s.conn.Write(ctx, websocket.MessageText, []byte(`{"type":"inbox.updated","cursor":"`+cursor+`"}`))
		cancel()
	}
}

// beat checks that the client is there and still who it was, renews its lease, and sends it the cursor:
// so a hint that vanished costs at most one heartbeat.
func (s *socket) beat() {
	every := s.Presence.Heartbeat()
	next := time.Now().Add(every)
	ctx, cancel := context.WithTimeout(context.Background(), 2*every)
	defer cancel()
	if s.conn.Ping(ctx) != nil {
		_ = s.conn.CloseNow()
		return
	}
	if status, reason := s.verify(); status != 0 {
		_ = s.conn.Close(status, reason)
		return
	}
	_ = s.session.Renew(context.Background()) // if Valkey is down, the socket waits for it
	head, err := s.Inbox.Head(context.Background(), s.user)

	s.mu.Lock()
	cursor := max(s.sent, s.pending)
	if !s.closed {
		s.heartbeat.Reset(time.Until(next))
	}
	s.mu.Unlock()
	if err == nil {
		if head.AtRow() && head.String() > cursor {
			s.Telemetry.HintsMissed.Inc()
		}
		cursor = head.String()
	}
	s.hint(cursor)
}

// verify returns how to close the socket if its identity no longer holds. A stale one may keep it: a hint says nothing.
func (s *socket) verify() (websocket.StatusCode, string) {
	var request backend.Message
	_ = store.Decode(s.credentials, &request) // live encoded it
	who, err := s.Identity.Identify(context.Background(), &request)
	if _, rejected := errors.AsType[*identity.Rejected](err); rejected || err == nil && who.User != s.user {
		return statusUnauthorized, "these credentials are no longer accepted"
	}
	if err != nil {
		return websocket.StatusTryAgainLater, "these credentials cannot be checked"
	}
	return 0, ""
}

// smallBuffers swaps net/http's 4 KiB buffers for ones that fit a hint, which halves what an idle socket costs.
type smallBuffers struct{ http.ResponseWriter }

func (w smallBuffers) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil && buffers.Reader.Buffered() == 0 {
		buffers = bufio.NewReadWriter(bufio.NewReaderSize(conn, 128), bufio.NewWriterSize(conn, 128))
	}
	return conn, buffers, err
}
