package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/internal/testbed"
)

// A standIn is a backend that a test writes itself. Its handler runs for one request at a time.
type standIn struct {
	mu     sync.Mutex
	stored []string
}

func (s *standIn) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *standIn) expect(t *testing.T, want ...string) {
	t.Helper()
	eventuallyEqual(t, "what the backend stored", func() (got []string) {
		s.with(func() { got = slices.Clone(s.stored) })
		return got
	}, want)
}

// front starts a Postern with a file in which the backend is at http://127.0.0.1:9000.
func (s *standIn) front(t *testing.T, file string, handler http.HandlerFunc) *world {
	t.Helper()
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.with(func() { handler(w, r) }) }))
	t.Cleanup(backend.Close)
	w := newWorldOn(t, testbed.Valkey(t))
	w.layers = []string{strings.ReplaceAll(file, "http://127.0.0.1:9000", backend.URL), fmt.Sprintf(`{listen: "127.0.0.1:0", admin: {listen: "127.0.0.1:0"},
  shutdown_delay: 0s, secrets: [%q], valkey: {url: %q}, delivery: {backoff: 10ms to 100ms, wait: 60s}}`, baseSecret, w.valkey.URL)}
	w.addReplica()
	return w
}

func exampleFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/examples/" + name)
	must(t, err)
	return string(text)
}

func TestThePHPExample(t *testing.T) {
	t.Parallel()
	php, csrf, slow, turnedAway := &standIn{}, "a", false, 0
	w := php.front(t, exampleFile(t, "php-chat.yaml"), func(w http.ResponseWriter, r *http.Request) {
		session, err := r.Cookie("PHPSESSID")
		switch action, text := r.URL.Query().Get("action"), r.PostFormValue("text"); {
		case err != nil:
			fmt.Fprint(w, `{"ok":false}`)
		case action == "whoami":
			fmt.Fprintf(w, "\ufeff"+`{"ok":true,"user":{"id":%s}}`, session.Value)
		case action == "who":
			fmt.Fprint(w, `{"users":[{"id":1},{"id":9007199254740993}]}`)
		case slow:
			turnedAway++
			fmt.Fprint(w, `{"ok":false,"error":"slow down"}`)
		case r.PostFormValue("csrf_token") != csrf:
			fmt.Fprint(w, `{"ok":false,"error":"bad token"}`)
		default:
			switch php.stored = append(php.stored, text); text {
			case "by form":
				http.Redirect(w, r, "/room.php?id=7", http.StatusFound)
			case "crash":
				fmt.Fprint(w, "<b>Fatal error</b>")
			default:
				fmt.Fprintf(w, `{"ok":true,"id":%d}`, len(php.stored))
			}
		}
	})
	say := func(form string, options ...option) *reply {
		return w.caller(header("Cookie", "theme=dark; PHPSESSID=1"), header("Content-Type", "application/x-www-form-urlencoded")).
			do("POST", "/chat.php?action=send", "room=7&"+form, options...)
	}
	equal(t, "a success", say("text=caf%C3%A9&csrf_token=a&nonce=1").expect(http.StatusOK).body, `{"ok":true,"id":1}`)
	equal(t, "its repeat", say("text=caf%C3%A9&csrf_token=z&nonce=1").body, `{"ok":true,"id":1}`)
	equal(t, "a redirect", say("text=by+form&csrf_token=a").expect(http.StatusFound).state(), "delivered")
	equal(t, "a failure", say("text=x&csrf_token=old").expect(http.StatusOK).state(), "failed")

	php.with(func() { slow, csrf = true, "b" })
	say("text=rotated&csrf_token=a&nonce=2", async).expect(http.StatusAccepted)
	say("text=rotated&csrf_token=b&nonce=2", async).expect(http.StatusAccepted)
	var before int
	php.with(func() { before = turnedAway })
	eventually(t, "the attempt with the old token is over", func() (over bool) {
		php.with(func() { over = turnedAway > before; slow = !over })
		return over
	})
	equal(t, "an error page", say("text=crash&csrf_token=b").state(), "unknown")

	for _, second := range []string{"room=8", "+room=8", "room[]=8", "ROOM=8"} {
		equal(t, "a second room as "+second, say("text=x&csrf_token=b&"+second).expect(http.StatusBadRequest).json("ok"), "false")
	}
	w.caller().do("POST", "/chat.php?action=send", "room=7", header("Content-Type", "application/x-www-form-urlencoded")).expect(http.StatusUnauthorized)
	php.expect(t, "café", "by form", "rotated", "crash")
	equal(t, "a member's rows", eventIDs(w.caller(header("Cookie", "PHPSESSID=9007199254740993")).awaitRows(3)), []string{"1", "", "3"})
}

func TestTheOpenJSONExampleWithGzippedReplies(t *testing.T) {
	t.Parallel()
	open := &standIn{}
	var history []map[string]any
	w := open.front(t, exampleFile(t, "open-json-api.yaml"), func(w http.ResponseWriter, r *http.Request) {
		answer, message := map[string]any{"messages": history}, map[string]any{"id": len(history) + 1}
		if json.NewDecoder(r.Body).Decode(&message) == nil {
			history, open.stored = append(history, message), append(open.stored, fmt.Sprint(message["sender"], ": ", message["text"]))
			answer = map[string]any{"message": message, "delivered_to": []string{"ana", "ben"}}
		}
		if w.Header().Set("Content-Encoding", "gzip"); message["text"] == "lost" {
			w.WriteHeader(http.StatusGatewayTimeout)
		}
		zipped := gzip.NewWriter(w)
		_ = json.NewEncoder(zipped).Encode(answer)
		_ = zipped.Close()
	})
	say := func(sender, id, text string, options ...option) *reply {
		return w.caller().do("POST", "/messages", fmt.Sprintf(`{"room_id":7,"sender":%q,"client_id":%s,"text":%q}`, sender, id, text), options...).expect(http.StatusOK)
	}
	equal(t, "the encoding for a client that takes gzip", say("ana", "1", "hello", header("Accept-Encoding", "br, gzip")).header.Get("Content-Encoding"), "gzip")
	equal(t, "a repeat by one that does not", say("ana", "1", "hello").json("message.id"), "1")
	say("ben", "1", "hello")
	equal(t, "the rows", eventIDs(w.caller(header("X-User", "ben")).awaitRows(2)), []string{"1", "2"})
	equal(t, "a post that was looked up", say("ana", "2", "lost").json("event_id"), "3")
	open.expect(t, "ana: hello", "ben: hello", "ana: lost")
}

func TestTheMultipartExample(t *testing.T) {
	t.Parallel()
	board := &standIn{}
	w := board.front(t, exampleFile(t, "multipart.yaml"), func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.URL.Path == "/board/threads/reply.do" {
			board.stored = append(board.stored, string(body))
			w.Header().Set("X-Post-Id", "41")
			http.Redirect(w, r, "/threads/7", http.StatusSeeOther)
		}
	})
	ana := w.as("ana")
	submit := func(content string, cut int) (string, *reply) {
		var body bytes.Buffer
		form := multipart.NewWriter(&body) // with a new boundary
		file, _ := form.CreateFormFile("attachment", "chart.png")
		_, _ = io.WriteString(file, strings.Repeat(content, 200_000))
		_, _, _ = form.WriteField("thread", "7"), form.WriteField("form_id", "f1"), form.Close()
		return body.String(), ana.do("POST", "/threads/reply.do", body.String()[:body.Len()-cut], header("Content-Type", form.FormDataContentType()))
	}
	sent, first := submit("\x89PNG\r\n\x00", 0)
	r := ana.receipt(first.expect(http.StatusSeeOther).id())
	equal(t, "the receipt", []string{r.Room, r.Key, r.State, r.EventID}, []string{"7", "f1", "delivered", "41"})
	_, repeat := submit("\x89PNG\r\n\x00", 0)
	equal(t, "the repeat", repeat.expect(http.StatusSeeOther).id(), first.id())
	_, other := submit("GIF89a", 0)
	other.expectProblem(http.StatusUnprocessableEntity, "key_reused")
	_, short := submit("GIF89a", 300)
	short.expectProblem(http.StatusBadRequest, "bad_body")
	board.with(func() {
		equal(t, "the backend got the form once, byte for byte", slices.Equal(board.stored, []string{sent}), true)
	})
}
