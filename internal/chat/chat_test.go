package chat_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/chat"
)

const messages = "/api/rooms/ops/messages"

// call returns the status and the body, or 0 if there was no reply.
func call(t *testing.T, s *chat.Server, token, method, path, key, body string) (int, string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, s.URL()+path, strings.NewReader(body))
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	r.Close = true
	r.Header.Set("Authorization", "Bearer "+token)
	r.Header.Set("Idempotency-Key", key)
	reply, err := new(http.Transport).RoundTrip(r)
	if err != nil {
		return 0, ""
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, strings.TrimSpace(string(text))
}

func TestAPI(t *testing.T) {
	t.Parallel()
	s := chat.Serve(t, chat.Options{Dedupe: true})
	s.SetMembers("ops", "a", "b", "c")
	s.Grant("second", "a")
	s.Revoke("tok-c")
	for _, step := range []struct {
		token, method, path, key, body string
		status                         int
		reply                          string
	}{
		{"", "GET", "/api/ping", "", "", 200, ""},
		{"second", "GET", "/api/me", "", "", 200, `{"id":"a"}`},
		{"tok-c", "GET", "/api/me", "", "", 401, ""},
		{"tok-z", "POST", messages, "", `{"text":"x"}`, 403, ""},
		{"tok-a", "POST", messages, "", `{`, 400, ""},
		{"tok-a", "POST", messages, "1", `{"text":"x"}`, 201, `{"id":"m1"}`},
		{"second", "POST", messages, "1", `{"text":"x"}`, 201, `{"id":"m1"}`},
		{"tok-b", "POST", messages, "1", `{"text":"y","mark":7}`, 201, `{"id":"m2"}`},
		{"tok-a", "GET", messages + "?limit=1", "", "", 200, `{"messages":[{"id":"m2","key":"1","mark":7,"text":"y","user":"b"}]}`},
		{"tok-a", "DELETE", messages + "/m2", "", "", 403, ""},
		{"tok-b", "DELETE", messages + "/m2", "", "", 204, ""},
		{"tok-a", "GET", messages + "/m2", "", "", 404, ""},
		{"tok-a", "GET", messages, "", "", 200, `{"messages":[{"id":"m1","key":"1","text":"x","user":"a"}]}`},
		{"tok-a", "GET", "/api/rooms/ops/members?per_page=2&page=2", "", "", 200, `{"members":[{"id":"c"}]}`},
		{"tok-a", "GET", "/api/rooms/ops/members?per_page=2&page=3", "", "", 200, `{"members":[]}`},
	} {
		status, reply := call(t, s, step.token, step.method, step.path, step.key, step.body)
		if status != step.status || step.reply != "" && reply != step.reply {
			t.Errorf("%+v: got %d %s", step, status, reply)
		}
	}
	if got := s.Requests(chat.RoutePost); got != 5 {
		t.Errorf("counted %d posts, want 5", got)
	}
}

func TestFaultsStoreOnlyWhenTheySaySo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		fault          chat.Fault
		status, stored int
	}{
		{chat.Fault{Status: 503}, 503, 0},
		{chat.Fault{Store: true, Status: 504}, 504, 1},
		{chat.Fault{Drop: true}, 0, 0},
		{chat.Fault{Store: true, Drop: true}, 0, 1},
		{chat.Fault{Store: true, Delay: 1}, 201, 1},
		{chat.Fault{Delay: 1}, 201, 1},
	} {
		s := chat.Serve(t, chat.Options{})
		s.OnPost(func(chat.Post) chat.Fault { return c.fault })
		if status, _ := call(t, s, "tok-a", "POST", messages, "", `{"text":"x"}`); status != c.status || s.Stored() != c.stored {
			t.Errorf("%+v: got status %d with %d stored", c, status, s.Stored())
		}
	}
}

func TestRestartKeepsThePortAndTheLedgerButNoHeldPost(t *testing.T) {
	t.Parallel()
	s := chat.Serve(t, chat.Options{})
	url := s.URL()
	call(t, s, "tok-a", "POST", messages, "", `{"text":"before"}`)
	s.OnPost(func(chat.Post) chat.Fault {
		s.Stop()
		return chat.Fault{Block: make(chan struct{})}
	})
	if status, _ := call(t, s, "tok-a", "POST", messages, "", `{"text":"held"}`); status != 0 {
		t.Errorf("a stopped server answered %d", status)
	}
	s.OnPost(nil)
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	call(t, s, "tok-a", "POST", messages, "", `{"text":"after"}`)
	if got := s.Texts("ops"); s.URL() != url || !slices.Equal(got, []string{"before", "after"}) {
		t.Errorf("got %q at %s, which was %s", got, s.URL(), url)
	}
}
