package real

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
)

const (
	v3       = "/_matrix/client/v3"
	password = "correct horse battery"
)

// dendrite is a homeserver on which alice and bob share a room.
type dendrite struct {
	*server
	t                *testing.T
	alice, bob, room string // two tokens and an id
}

func startDendrite(t *testing.T) *dendrite {
	t.Helper()
	dir := t.TempDir()
	template, err := os.ReadFile("testdata/dendrite.yaml")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "dendrite.yaml"), []byte(strings.ReplaceAll(string(template), "DIR", dir)), 0o600))
	must(t, exec.Command("generate-keys", "--private-key", filepath.Join(dir, "key.pem")).Run())
	d := &dendrite{t: t, server: startServer(t, "/_matrix/client/versions", func(address string) []string {
		return []string{"dendrite", "-config", filepath.Join(dir, "dendrite.yaml"), "-http-bind-address", address,
			"-https-bind-address", "127.0.0.1:0", "-really-enable-open-registration"}
	})}
	register := func(name string) string {
		return d.ask("POST", "/register", "", fmt.Sprintf(`{"username":%q,"password":%q,"auth":{"type":"m.login.dummy"}}`, name, password), "access_token")
	}
	d.alice, d.bob = register("alice"), register("bob")
	d.room = d.ask("POST", "/createRoom", d.alice, `{"preset":"public_chat"}`, "room_id")
	d.ask("POST", "/join/"+d.room, d.bob, "{}", "room_id")
	return d
}

// ask goes straight to Dendrite, and returns one path of its reply.
func (d *dendrite) ask(method, path, token, body, result string) string {
	d.t.Helper()
	status, reply := call(method, d.url+v3+path, body, "Authorization", "Bearer "+token)
	if status != http.StatusOK {
		d.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return gjson.Get(reply, result).String()
}

// history returns one field of each message and redaction in the room, oldest first.
func (d *dendrite) history(field string) (values []string) {
	d.t.Helper()
	for _, event := range gjson.Parse(d.ask("GET", "/rooms/"+d.room+"/messages?dir=b&limit=100", d.alice, "", "chunk")).Array() {
		if kind := event.Get("type").Str; kind == "m.room.message" || kind == "m.room.redaction" {
			values = append(values, event.Get(field).Str)
		}
	}
	slices.Reverse(values)
	return values
}

// send is alice's post, by way of base.
func (d *dendrite) send(base, txn, text string) (status int, reply string) {
	return call("PUT", base+v3+"/rooms/"+url.PathEscape(d.room)+"/send/m.room.message/"+txn,
		fmt.Sprintf(`{"msgtype":"m.text","body":%q}`, text), "Authorization", "Bearer "+d.alice)
}

// stop waits until the room's history has so many events, and then stops Dendrite. Any exit will do:
// Dendrite panics if it is stopped while one of its own consumers is at work.
func (d *dendrite) stop(events int) {
	d.t.Helper()
	eventuallyEqual(d.t, "events in the room", func() int { return len(d.history("event_id")) }, events)
	if err := d.Terminate(d.t.Context()); d.Running() {
		d.t.Fatal(err)
	}
}

func TestRepeatsThatDendriteDoublesMakeOneMessage(t *testing.T) {
	t.Parallel()
	d := startDendrite(t)
	postern := startPostern(t, withPreset("dendrite", d.url))
	ways := map[string]string{"direct": d.url, "queued": postern.URL}
	var mu sync.Mutex
	ids := map[string]map[string]bool{"direct": {}, "queued": {}}
	send := func(way string) {
		status, reply := d.send(ways[way], "txn-"+way, way)
		if status != http.StatusOK {
			t.Errorf("%s: %d %s", way, status, reply)
		}
		mu.Lock()
		defer mu.Unlock()
		ids[way][gjson.Get(reply, "event_id").Str] = true
	}
	for way := range ways {
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { send(way) })
		}
		wg.Wait()
	}
	d.stop(len(ids["direct"]) + len(ids["queued"]))
	must(t, d.Start(t.Context()))
	send("direct")
	send("queued")

	// It is 11 unless one of the ten ends before another begins.
	direct := len(ids["direct"])
	t.Logf("sent straight to Dendrite, they made %d messages", direct)
	if direct < 2 {
		t.Fatal("Dendrite did not double the repeats, so this test shows nothing")
	}
	equal(t, "event ids given out through Postern", len(ids["queued"]), 1)
	eventuallyEqual(t, "the room", func() []string { return slices.Sorted(slices.Values(d.history("content.body"))) },
		append(slices.Repeat([]string{"direct"}, direct), "queued"))
}

func TestASendWhoseReplyIsLostIsFoundInDendritesHistory(t *testing.T) {
	t.Parallel()
	d := startDendrite(t)
	target, err := url.Parse(d.url)
	must(t, err)
	var sends atomic.Int32
	lossy := httputil.NewSingleHostReverseProxy(target)
	lossy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusGatewayTimeout) }
	lossy.ModifyResponse = func(r *http.Response) error {
		if r.Request.Method == http.MethodPut && sends.Add(1) == 1 {
			return errors.New("lost")
		}
		return nil
	}
	gateway := httptest.NewServer(lossy)
	t.Cleanup(gateway.Close)
	postern := startPostern(t, withPreset("dendrite", gateway.URL))

	var reply string
	eventuallyEqual(t, "the status of a repeat", func() (status int) {
		status, reply = d.send(postern.URL, "m1.0", "Divert to LIS")
		return status
	}, http.StatusOK)
	id := []string{gjson.Get(reply, "event_id").Str}
	equal(t, "the room", d.history("event_id"), id)
	equal(t, "the sends that Dendrite saw", sends.Load(), 1)
	eventuallyEqual(t, "bob's inbox", func() []string { return inbox(postern, d.bob, "rows.#.event_id") }, id)
}

func TestALogoutFromDendriteEndsTheIdentityAtOnce(t *testing.T) {
	t.Parallel()
	d := startDendrite(t)
	postern := startPostern(t, withPreset("dendrite", d.url))
	as := func(method, path string) int {
		status, _ := call(method, postern.URL+path, "{}", "Authorization", "Bearer "+d.bob)
		return status
	}
	equal(t, "inbox, logout, inbox", []int{as("GET", "/_postern/v1/inbox"), as("POST", v3+"/logout"), as("GET", "/_postern/v1/inbox")}, []int{200, 200, 401})
}
