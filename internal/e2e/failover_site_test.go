package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/testbed"
)

// A site is one Postern on a Valkey that a test is going to harm. In each of
// its rooms, ann posts and bob reads. The backend does not deduplicate, so any
// resend shows.
type site struct {
	*testing.T
	chat    *chat.Server
	postern *testbed.Replica
}

// siteRooms are enough to land on every primary of a Cluster.
var siteRooms = strings.Fields("r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12")

const siteConfig = `
secrets: [a-secret-of-at-least-32-characters]
upstream: {url: %q, probe: GET /api/ping}
identity: {request: GET /api/me, user: "json:id"}
recipients: {request: "GET /api/rooms/{room}/members", users: "json:members.#.id"}
delivery: {backoff: 20ms to 200ms, timeout: 5s}
routes:
  - {name: post, match: "POST /api/rooms/{room}/messages", room: "path:room", event_id: "json:id", when_unsure: report}
valkey: {%s}
`

// idleSite prepares a site; valkey is the inside of that section of the configuration.
func idleSite(t *testing.T, valkey string, env ...string) *site {
	t.Helper()
	s := &site{T: t, chat: chat.Serve(t, chat.Options{})}
	for _, room := range siteRooms {
		s.chat.SetMembers(room, "ann", "bob")
	}
	s.postern = testbed.IdlePostern(t, fmt.Sprintf(siteConfig, s.chat.URL(), valkey), env...)
	return s
}

func startSite(t *testing.T, valkey string, env ...string) *site {
	t.Helper()
	s := idleSite(t, valkey, env...)
	s.must(s.postern.Start(t.Context()))
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) await(check func() error) {
	s.Helper()
	s.must(testbed.Await(s.Context(), func(context.Context) error { return check() }))
}

// call returns 0 and the error's text if there was no reply.
func (s *site) call(user, method, path, key, body string) (int, gjson.Result) {
	r, err := http.NewRequestWithContext(s.Context(), method, s.postern.URL+path, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	r.Close = true
	r.Header = http.Header{
		"Authorization": {"Bearer " + chat.Token(user)}, "Content-Type": {"application/json"},
		"Prefer": {"respond-async"}, "Idempotency-Key": {key},
	}
	reply, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		return 0, gjson.Result{Raw: err.Error()}
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, gjson.ParseBytes(text)
}

// try sends one post, whose key is its text.
func (s *site) try(room, text string) (int, gjson.Result) {
	return s.call("ann", http.MethodPost, "/api/rooms/"+room+"/messages", text, fmt.Sprintf(`{"text":%q}`, text))
}

// postEverywhere posts to each room, and repeats while Postern says to.
func (s *site) postEverywhere(text string) {
	s.Helper()
	for _, room := range siteRooms {
		s.await(func() error {
			status, body := s.try(room, text)
			if status == http.StatusServiceUnavailable {
				return fmt.Errorf("posting %q to %s: %s", text, room, body.Raw)
			}
			if status/100 != 2 {
				s.Fatalf("posting %q to %s: %d %s", text, room, status, body.Raw)
			}
			return nil
		})
	}
}

// expectEverywhere waits for the last of texts, and checks that every room
// holds just these, and that bob's inbox has a row for each, in order.
func (s *site) expectEverywhere(texts ...string) {
	s.Helper()
	want := map[string][]string{}
	for _, room := range siteRooms {
		s.await(func() error {
			if got := s.chat.Texts(room); !slices.Contains(got, texts[len(texts)-1]) {
				return fmt.Errorf("%s holds only %q", room, got)
			}
			return nil
		})
		if got := s.chat.Texts(room); !slices.Equal(got, texts) {
			s.Fatalf("%s holds %q, want %q", room, got, texts)
		}
		for _, m := range s.chat.Messages(room) {
			want[room] = append(want[room], m.ID)
		}
	}
	s.await(func() error {
		status, page := s.call("bob", http.MethodGet, "/_postern/v1/inbox?limit=1000", "", "")
		got := map[string][]string{}
		for _, row := range page.Get("rows").Array() {
			room := row.Get("room").String()
			got[room] = append(got[room], row.Get("event_id").String())
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("bob's inbox (status %d; -want +got):\n%s", status, diff)
		}
		return nil
	})
}

// listen opens bob's socket. The function that it returns waits for a hint of his newest row.
func (s *site) listen() func() {
	s.Helper()
	socket, _, err := websocket.Dial(s.Context(), s.postern.URL+"/_postern/v1/live", &websocket.DialOptions{
		HTTPHeader: http.Header{"Authorization": {"Bearer " + chat.Token("bob")}},
	})
	s.must(err)
	var latest atomic.Value
	var reader sync.WaitGroup
	s.Cleanup(reader.Wait)
	reader.Go(func() {
		for {
			_, hint, err := socket.Read(s.Context())
			if err != nil {
				return
			}
			latest.Store(gjson.GetBytes(hint, "cursor").String())
		}
	})
	return func() {
		s.Helper()
		s.await(func() error {
			_, page := s.call("bob", http.MethodGet, "/_postern/v1/inbox?limit=1000", "", "")
			if cursor := page.Get("cursor").String(); latest.Load() != cursor {
				return fmt.Errorf("the last hint was of %v, but the inbox is at %q", latest.Load(), cursor)
			}
			return nil
		})
	}
}
