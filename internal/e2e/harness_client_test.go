package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/postern/postern/internal/chat"
)

const (
	api = "/_postern/v1"
	// patience bounds each call. Only a broken test reaches it.
	patience = 90 * time.Second
)

// httpClient adds nothing to a request and hides nothing of a reply. Without keep-alives, it never resends either.
var httpClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// An option changes a request before it is sent.
type option func(*http.Request)

// header sets a header, or with "" removes it.
func header(name, value string) option {
	return func(r *http.Request) {
		if r.Header.Set(name, value); value == "" {
			r.Header.Del(name)
		}
	}
}

func key(k string) option { return header("Idempotency-Key", k) }

var async = header("Prefer", "respond-async")

// A reply is a whole response.
type reply struct {
	t      *testing.T
	status int // 0 if there was none, and then body is the error
	header http.Header
	body   string
}

// send makes one request. It never fails the test, so any goroutine may call it.
func send(t *testing.T, method, url, body string, options ...option) *reply {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return &reply{t: t, body: err.Error()}
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	for _, apply := range options {
		apply(request)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return &reply{t: t, body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return &reply{t: t, body: err.Error()}
	}
	return &reply{t, response.StatusCode, response.Header, string(text)}
}

// expect ends the test unless the reply has that status.
func (r *reply) expect(status int) *reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("got %d, want %d: %s", r.status, status, r.body)
	}
	return r
}

// expectProblem ends the test unless the reply is that one of Postern's own errors.
func (r *reply) expectProblem(status int, code string) *reply {
	r.t.Helper()
	r.expect(status)
	equal(r.t, "the problem in "+r.body, []string{r.header.Get("Content-Type"), r.json("code")}, []string{"application/problem+json", code})
	return r
}

// json reads a gjson path in the body.
func (r *reply) json(path string) string { return gjson.Get(r.body, path).String() }

func (r *reply) id() string    { return r.header.Get("Postern-Message-Id") }
func (r *reply) state() string { return r.header.Get("Postern-State") }

func decodeReply[T any](r *reply) (value T) {
	r.t.Helper()
	must(r.t, json.Unmarshal([]byte(r.body), &value))
	return value
}

// inBackground makes a call in another goroutine. The function that it returns waits for the reply.
func inBackground(call func() *reply) func() *reply {
	done := make(chan *reply, 1)
	go func() { done <- call() }()
	return func() *reply { return <-done }
}

// A user calls one replica with one set of credentials.
type user struct {
	t       *testing.T
	replica *replica
	options []option
}

// as returns a user with the token that the backend knows by that name.
func (r *replica) as(name string) *user { return r.withToken(chat.Token(name)) }

func (r *replica) withToken(token string) *user {
	return r.caller(header("Authorization", "Bearer "+token))
}

// caller returns a user whose every request has these options, and no others.
func (r *replica) caller(options ...option) *user { return &user{r.world.t, r, options} }

// do sends any request to the public listener. Like get and post, it may be called from any goroutine.
func (u *user) do(method, path, body string, options ...option) *reply {
	return send(u.t, method, u.replica.url+path, body, slices.Concat(u.options, options)...)
}

func (u *user) get(path string, options ...option) *reply { return u.do("GET", path, "", options...) }

func (u *user) post(room, text string, options ...option) *reply {
	quoted, _ := json.Marshal(text)
	return u.do("POST", "/api/rooms/"+room+"/messages", `{"text":`+string(quoted)+`}`, options...)
}

// enqueue posts without waiting, and returns the post's id.
func (u *user) enqueue(room, text string, options ...option) string {
	u.t.Helper()
	return u.post(room, text, append([]option{async}, options...)...).expect(http.StatusAccepted).id()
}

// signIn has Postern verify the user, who can then post in an outage.
func (u *user) signIn() *user {
	u.t.Helper()
	u.get(api + "/inbox?limit=1").expect(http.StatusOK)
	return u
}

type receipt struct {
	ID, Room, Key, State, Reason string
	Attempts                     int
	EventID                      string    `json:"event_id"`
	AcceptedAt                   time.Time `json:"accepted_at"`
}

func (u *user) receipt(id string) receipt {
	u.t.Helper()
	return decodeReply[receipt](u.get(api + "/messages/" + id).expect(http.StatusOK))
}

// awaitState waits until a post is in that state.
func (u *user) awaitState(id, state string) (r receipt) {
	u.t.Helper()
	eventuallyEqual(u.t, "the post's state", func() string { r = u.receipt(id); return r.State }, state)
	return r
}

type row struct {
	Cursor, Type, Room, Sender, Preview, ID, Key, Reason string
	At                                                   time.Time
	EventID                                              string `json:"event_id"`
	Message                                              map[string]any
	MessageStatus                                        int `json:"message_status"`
}

type page struct {
	Rows        []row
	Cursor      string
	More, Reset bool
}

// inbox reads one page, given a query such as "after=C&limit=2".
func (u *user) inbox(query string) page {
	u.t.Helper()
	return decodeReply[page](u.get(api + "/inbox?" + query).expect(http.StatusOK))
}

// awaitRows waits until the inbox has n rows, and returns them. It ends the test if there are more.
func (u *user) awaitRows(n int) (rows []row) {
	u.t.Helper()
	after := ""
	eventually(u.t, fmt.Sprintf("the inbox has %d rows", n), func() bool {
		p := u.inbox("limit=1000&after=" + after)
		rows, after = append(rows, p.Rows...), p.Cursor
		return len(rows) >= n && !p.More
	})
	if len(rows) != n {
		u.t.Fatalf("the inbox has %d rows, want %d: %+v", len(rows), n, rows)
	}
	return rows
}

func eventIDs(rows []row) (ids []string) {
	for _, r := range rows {
		ids = append(ids, r.EventID)
	}
	return ids
}

// A socket is a session on /live. It answers heartbeats until it is closed or the test ends.
type socket struct {
	t     *testing.T
	conn  *websocket.Conn
	hints chan string // whole messages; closed after err is set
	err   error
}

// dial opens a WebSocket on any path, but does not read from it. Without one, the reply says why.
func (u *user) dial(path string, options ...option) (*websocket.Conn, *reply) {
	request := &http.Request{Header: http.Header{}}
	for _, apply := range slices.Concat(u.options, options) {
		apply(request)
	}
	conn, response, err := websocket.Dial(u.t.Context(), u.replica.url+path, &websocket.DialOptions{HTTPHeader: request.Header})
	switch {
	case err == nil:
		u.t.Cleanup(func() { _ = conn.CloseNow() })
		return conn, &reply{t: u.t, status: response.StatusCode, header: response.Header}
	case response == nil:
		return nil, &reply{t: u.t, body: err.Error()}
	}
	body, _ := io.ReadAll(response.Body)
	return nil, &reply{u.t, response.StatusCode, response.Header, string(body)}
}

// live opens a session. Its first hint says that it is subscribed.
func (u *user) live() *socket {
	u.t.Helper()
	return u.liveAt(api + "/live")
}

func (u *user) liveAt(path string) *socket {
	u.t.Helper()
	conn, r := u.dial(path)
	r.expect(http.StatusSwitchingProtocols)
	s := &socket{t: u.t, conn: conn, hints: make(chan string, 10000)}
	go func() {
		defer close(s.hints)
		for s.err == nil {
			var message []byte
			if _, message, s.err = conn.Read(context.Background()); s.err == nil {
				s.hints <- string(message)
			}
		}
	}()
	return s
}

// read returns the next message, or false once the socket has closed.
func (s *socket) read() (string, bool) {
	s.t.Helper()
	select {
	case message, open := <-s.hints:
		return message, open
	case <-time.After(patience):
		s.t.Fatal("the socket is silent")
		return "", false
	}
}

// next returns the cursor in the next hint.
func (s *socket) next() string {
	s.t.Helper()
	message, open := s.read()
	if !open {
		s.t.Fatalf("the socket closed: %v", s.err)
	}
	return gjson.Get(message, "cursor").String()
}

// await reads hints until one has that cursor.
func (s *socket) await(cursor string) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); s.next() != cursor; {
		if time.Now().After(deadline) {
			s.t.Fatalf("no hint had the cursor %s", cursor)
		}
	}
}

// awaitClose waits for Postern to close the socket, and returns the status that it gave, or -1.
func (s *socket) awaitClose() websocket.StatusCode {
	s.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if _, open := s.read(); !open {
			return websocket.CloseStatus(s.err)
		}
	}
	s.t.Fatal("the socket is still open")
	return 0
}
