// Package chat is a small legacy chat backend that keeps a ledger of what it
// stored and can be made to fail. The tests, the drill and the demo put Postern
// in front of it.
//
// Callers send "Authorization: Bearer tok-<user>". The API is:
//
//	GET    /api/ping                        200, with no token needed
//	GET    /api/me                          {"id"}
//	POST   /api/rooms/{room}/messages       {"text", …} gives 201 {"id"}
//	GET    /api/rooms/{room}/messages       {"messages": [{"id", "user", "key", "text", …}]}, newest first; ?limit=
//	GET    /api/rooms/{room}/messages/{id}  one message
//	DELETE /api/rooms/{room}/messages/{id}  204, for its sender
//	GET    /api/rooms/{room}/members        {"members": [{"id"}]}; ?page= (from 1) and ?per_page=
//
// A room that was given members answers everyone else with 403. Any other room
// is open to all and lists nobody.
package chat

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/internal/freeport"
)

// Options are a Server's fixed traits.
type Options struct {
	// Dedupe answers a repeat of a user's Idempotency-Key in a room with the
	// first message's id, and stores nothing. It holds across Stop and Start.
	Dedupe bool
}

// A Server is the backend. Its methods may be called from any goroutine at any
// time. It is also an [http.Handler], for serving it some other way, as over TLS.
type Server struct {
	options Options
	api     *http.ServeMux

	mu       sync.Mutex
	port     *freeport.Port
	http     *http.Server  // nil while stopped
	stopped  chan struct{} // closed by Stop, to release held posts
	handler  http.Handler  // api, or what Wrap made of it
	onPost   func(Post) Fault
	tokens   map[string]string // the exceptions to tok-<user>; "" is revoked
	members  map[string][]string
	requests map[Route]int
	ledger   ledger
}

// New returns a Server that is not yet listening.
func New(options Options) *Server {
	s := &Server{
		options:  options,
		tokens:   map[string]string{},
		members:  map[string][]string{},
		requests: map[Route]int{},
		ledger:   newLedger(),
	}
	s.api = s.routes()
	s.handler = s.api
	return s
}

// TB is the part of testing.TB that [Serve] needs.
type TB interface {
	Helper()
	Cleanup(func())
	Fatal(args ...any)
}

// Serve returns a listening Server that is closed when the test ends.
func Serve(t TB, options Options) *Server {
	t.Helper()
	s := New(options)
	t.Cleanup(s.Close)
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	return s
}

// Start listens on loopback: on a free port the first time, and on the same
// one after Stop. It does nothing if the Server is listening already.
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.http != nil {
		return nil
	}
	if s.port == nil {
		port, err := freeport.Reserve()
		if err != nil {
			return err
		}
		s.port = port
	}
	listener, err := s.port.Listen()
	if err != nil {
		return err
	}
	server := &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	stopped := make(chan struct{})
	s.http, s.stopped = server, stopped
	go func() {
		defer close(stopped)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			panic(err)
		}
	}()
	return nil
}

// Stop drops every connection and refuses new ones, as a crash would. Posts
// that a Fault is holding end unstored. The ledger is kept.
func (s *Server) Stop() {
	s.mu.Lock()
	server, stopped := s.http, s.stopped
	s.http = nil
	s.mu.Unlock()
	if server != nil {
		_ = server.Close()
		<-stopped
	}
}

// Close stops the Server for good and gives up its port.
func (s *Server) Close() {
	s.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.port != nil {
		s.port.Release()
	}
}

// URL is the Server's base URL. It is known from the first Start on.
func (s *Server) URL() string { return "http://" + s.Addr() }

// Addr is the host and port of [Server.URL].
func (s *Server) Addr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.port.Addr
}

// Token is the token that a user has from the start.
func Token(user string) string { return "tok-" + user }

// Grant makes token valid for user: a second token, or a revoked one restored.
func (s *Server) Grant(token, user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[token] = user
}

// Revoke makes the Server answer token with 401.
func (s *Server) Revoke(token string) { s.Grant(token, "") }

// caller is the user whose valid token r bears, or "".
func (s *Server) caller(r *http.Request) string {
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		return ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if user, known := s.tokens[token]; known {
		return user
	}
	if user, ok := strings.CutPrefix(token, Token("")); ok {
		return user
	}
	return ""
}

// SetMembers replaces a room's members. With none, the room is open again.
func (s *Server) SetMembers(room string, users ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members[room] = append([]string(nil), users...)
}

// Members lists a room's members. The caller must not change the list.
func (s *Server) Members(room string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[room]
}

// Wrap passes every request through the handler that wrap makes of the API,
// which can watch it, answer it or add routes. It replaces any earlier wrapper;
// nil removes it.
func (s *Server) Wrap(wrap func(api http.Handler) http.Handler) {
	var handler http.Handler = s.api
	if wrap != nil {
		handler = wrap(s.api)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

// Requests counts the requests seen for a route, whatever their answer was.
func (s *Server) Requests(route Route) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[route]
}
