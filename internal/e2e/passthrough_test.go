package e2e

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/postern/postern/internal/chat"
)

var idleFor = flag.Duration("idle", 33*time.Second, "how long streams stay silent; the default outlasts Postern's own timeouts")

// beforeChat shows each request to a handler first. If that reports true, it has answered.
func (w *world) beforeChat(handle func(http.ResponseWriter, *http.Request) bool) {
	w.chat.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if !handle(rw, r) {
				next.ServeHTTP(rw, r)
			}
		})
	})
}

// sendVerbatim writes a request line that net/http's client would respell, as ana.
func sendVerbatim(t *testing.T, r *replica, line, body string) *reply {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: chat.example\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", line, chat.Token("ana"), len(body), body)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return &reply{t, response.StatusCode, response.Header, string(text)}
}

// echoTargets makes the backend answer all but Postern's own questions with what it was sent.
func (w *world) echoTargets() {
	w.beforeChat(func(rw http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/api/me") {
			r.URL.Path = "/api/me"
			return false
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(rw, "%s %s %s %s", r.Method, r.RequestURI, r.Host, body)
		return true
	})
}

func TestTheBackendSeesTheSameBytesQueuedOrNot(t *testing.T) {
	t.Parallel()
	w := start(t, "recipients: null")
	w.echoTargets()
	for target, room := range map[string]string{
		"/api/rooms/a%2Fb/messages":             "a/b",
		"/api/rooms/100%25/messages":            "100%",
		"/api/rooms/%21r%3ax/messages":          "!r:x",
		"/api/rooms/a|b%2Fc/messages":           "a|b/c",
		"//api//rooms/ops/messages":             "ops",
		"/api/rooms/ops/messages/":              "ops",
		"/api/rooms/ops/%6Dessages?":            "ops",
		"/API/x/../rooms/./ops/Messages":        "ops",
		"/api%2Frooms/ops/messages":             "ops",
		"/api/rooms/ops/messages;jsessionid=1":  "ops",
		"/api/rooms/ops/messages?a=1;b=2&c=%zz": "ops",
	} {
		for method, body := range map[string]string{"POST": " {\"text\" : \"x\"}\n", "GET": "", "PURGE": "x"} {
			r := sendVerbatim(t, w.replica, method+" "+target, body).expect(http.StatusOK)
			equal(t, "what the backend got", r.body, method+" "+target+" chat.example "+body)
			if equal(t, method+" "+target+" is queued", r.id() != "", method == "POST"); method == "POST" {
				equal(t, "the room of "+target, w.as("ana").receipt(r.id()).Room, room)
			}
		}
	}
}

func TestABasePathIsPutBeforeEachRequestAndCannotBeLeft(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "recipients: null")
	w.echoTargets()
	w.addReplica(fmt.Sprintf("upstream: {url: %q, host: inner.example}", w.chat.URL()+"/app/"))
	equal(t, "a read", sendVerbatim(t, w.replica, "GET /a/../b%2F?c", "").body, "GET /app/a/../b%2F?c inner.example ")
	post := sendVerbatim(t, w.replica, "POST /api/rooms/ops/messages", "{}")
	equal(t, "a post", post.state()+" "+post.body, "delivered POST /app/api/rooms/ops/messages inner.example {}")
	for _, line := range []string{"GET /../private", "GET /%2e%2e%2Fapple", "POST /../api/rooms/ops/messages"} {
		sendVerbatim(t, w.replica, line, "").expectProblem(http.StatusBadRequest, "bad_path")
	}
}

func TestSilentSocketsPollsAndStreamsStayUp(t *testing.T) {
	t.Parallel()
	w, wake := start(t, "delivery: {timeout: 1s, wait: 1s}"), make(chan struct{})
	w.beforeChat(func(rw http.ResponseWriter, r *http.Request) bool {
		switch r.URL.Path {
		case "/socket":
			conn, err := websocket.Accept(rw, r, nil) // which compares Origin with Host
			if err == nil {
				kind, message, _ := conn.Read(t.Context())
				_ = conn.Write(t.Context(), kind, message)
				_ = conn.CloseNow()
			}
			return true
		case "/events":
			rw.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintln(rw, "data: first")
			_ = http.NewResponseController(rw).Flush()
		case "/poll":
		default:
			return false
		}
		select {
		case <-wake:
			fmt.Fprint(rw, "at last")
		case <-t.Context().Done():
		}
		return true
	})
	socket, upgrade := w.caller().dial("/socket", header("Origin", w.url))
	upgrade.expect(http.StatusSwitchingProtocols)
	poll := inBackground(func() *reply {
		response, err := httpClient.Get(w.url + "/poll")
		if err != nil {
			return &reply{t: t, body: err.Error()}
		}
		body, _ := io.ReadAll(response.Body)
		return &reply{t: t, status: response.StatusCode, body: string(body)}
	})
	events, err := httpClient.Get(w.url + "/events")
	must(t, err)
	defer events.Body.Close()
	stream := bufio.NewReader(events.Body)
	first, _ := stream.ReadString('\n')
	equal(t, "the event that came before the stream ended", first, "data: first\n")

	must(t, w.server.Reload(w.config("delivery: {max_attempts: 2}"))) // which must not drop them either
	time.Sleep(*idleFor)
	close(wake)
	must(t, socket.Write(t.Context(), websocket.MessageText, []byte("at last")))
	_, echo, err := socket.Read(t.Context())
	must(t, err)
	rest, err := io.ReadAll(stream)
	must(t, err)
	equal(t, "the socket, the poll and the stream", []string{string(echo), poll().body, string(rest)}, []string{"at last", "at last", "at last"})
}

func TestA500MBUploadPassesThroughInFlatMemory(t *testing.T) {
	t.Parallel()
	const pieces, piece = 500, 1_000_000
	w, arrived := newWorld(t), make(chan struct{}, pieces)
	w.beforeChat(func(rw http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/upload" {
			return false
		}
		for total := int64(0); ; arrived <- struct{}{} {
			n, err := io.CopyN(io.Discard, r.Body, piece)
			if total += n; err != nil {
				fmt.Fprint(rw, total)
				return true
			}
		}
	})
	postern := w.addProcess("")
	kilobytes := func() int {
		output, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(postern.process.PID())).Output()
		must(t, err)
		n, err := strconv.Atoi(strings.TrimSpace(string(output)))
		must(t, err)
		return n
	}
	body, feed := io.Pipe()
	defer feed.Close()
	upload := inBackground(func() *reply {
		return send(t, "PUT", postern.url+"/upload", "", func(r *http.Request) { r.Body, r.ContentLength = body, -1 })
	})
	before, data := kilobytes(), make([]byte, piece)
	for i := range pieces { // the client is as slow as can be: it sends a piece only once the one before has arrived
		_, err := feed.Write(data)
		must(t, err)
		if i > 0 {
			select {
			case <-arrived:
			case <-time.After(patience):
				t.Fatal("the upload is being held back")
			}
		}
	}
	if grown := kilobytes() - before; grown > 100_000 {
		t.Errorf("Postern grew by %d kB", grown)
	}
	must(t, feed.Close())
	equal(t, "the bytes that arrived", upload().expect(http.StatusOK).body, strconv.Itoa(pieces*piece))
}

func TestAnInterimReplyDoesNotHideTheFinalOne(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.beforeChat(func(rw http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/page" {
			return false
		}
		rw.WriteHeader(http.StatusEarlyHints)
		rw.Header()["Content-Type"], rw.Header()["Set-Cookie"] = nil, []string{"a=1", "b=2"}
		rw.WriteHeader(http.StatusNotFound)
		fmt.Fprint(rw, "<html>")
		return true
	})
	for _, method := range []string{"GET", "POST"} {
		var interim []int
		r := w.caller().do(method, "/page", "", func(r *http.Request) {
			*r = *r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
				interim = append(interim, status)
				return nil
			}}))
		}).expect(http.StatusNotFound)
		equal(t, "the interim replies", interim, []int{http.StatusEarlyHints})
		equal(t, "the cookies, and no guessed type", append(r.header["Set-Cookie"], r.header["Content-Type"]...), []string{"a=1", "b=2"})
	}
}

func TestTheClientsAddressAndSchemeReachTheBackendOnEveryRequest(t *testing.T) {
	t.Parallel()
	for layer, want := range map[string]string{
		"trusted_proxies: [127.0.0.0/8]": "203.0.113.9, 127.0.0.1 https 203.0.113.9",
		"trusted_proxies: [192.0.2.1]":   "127.0.0.1 http 127.0.0.1",
	} {
		w := start(t, layer, `routes: [{name: post, lookup: {request: "GET /api/rooms/{room}/messages", items: "json:messages", event_id: "json:id", sender: "json:user", key: "json:key"}}]`)
		var mu sync.Mutex
		seen := map[string][]string{}
		w.beforeChat(func(_ http.ResponseWriter, r *http.Request) bool {
			mu.Lock()
			defer mu.Unlock()
			if call := r.Method + " " + r.URL.Path; r.URL.Path != "/api/ping" {
				seen[call] = append(seen[call], r.Header.Get("X-Forwarded-For")+" "+r.Header.Get("X-Forwarded-Proto")+" "+r.Header.Get("X-Real-Ip"))
			}
			return false
		})
		w.chat.SetMembers("ops", "ana")
		w.chat.OnPost(func(chat.Post) chat.Fault {
			if w.chat.Requests(chat.RoutePost) == 1 {
				return chat.Fault{Status: http.StatusTooManyRequests}
			}
			return chat.Fault{Store: true, Status: http.StatusGatewayTimeout}
		})
		ana := w.caller(header("Authorization", "Bearer "+chat.Token("ana")), header("Connection", "X-Forwarded-For"),
			header("X-Forwarded-For", "203.0.113.9"), header("X-Forwarded-Proto", "https"), header("X-Real-Ip", "203.0.113.9"))
		ana.post("ops", "hello", key("1")).expect(http.StatusOK)
		ana.awaitRows(1)
		ana.get("/other")
		mu.Lock()
		equal(t, "with "+layer, seen, map[string][]string{
			"GET /api/me": {want}, "POST /api/rooms/ops/messages": {want, want}, "GET /api/rooms/ops/messages": {want},
			"GET /api/rooms/ops/members": {want}, "GET /other": {want},
		})
		mu.Unlock()
	}
}

func TestPosternStartsAndPassesTrafficWhileItsNeighboursAreDown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.valkey.Kill()
	w.chat.Stop()
	must(t, w.idleReplica().launch())
	ana := w.as("ana")
	ana.get("/api/me").expectProblem(http.StatusBadGateway, "backend_unreachable")

	must(t, w.chat.Start())
	ana.get("/api/me").expect(http.StatusOK)
	ana.post("ops", "too early").expect(http.StatusServiceUnavailable)

	w.chat.Stop()
	must(t, w.valkey.Start(t.Context()))
	w.awaitReady()
	w.as("ben").post("ops", "from a stranger").expectProblem(http.StatusServiceUnavailable, "identity_unavailable") // a 401 would sign him out

	must(t, w.chat.Start())
	ana.post("ops", "hello").expect(http.StatusCreated)
	w.awaitTexts("ops", "hello")
}
