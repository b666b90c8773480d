package e2e

import (
	"encoding/base64"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/store"
)

func TestNothingThatPosternWritesHoldsTextOrACredential(t *testing.T) {
	t.Parallel()
	const text, token, inQuery, cookie, inReply = "patient-in-bed-nine", "token-of-the-sender", "secret-in-the-query", "cookie-of-the-sender", "words-of-the-backend"
	c := startCollector(t)
	w := newWorldOn(t, nil, `inbox: {expand: {request: "GET /api/rooms/{room}/messages/{event_id}"}}`)
	w.addProcess("", append(c.env, pathWithValkey(t))...)
	w.chat.Grant(token, "alice")
	w.chat.SetMembers("intensive-care", "alice")
	alice := w.caller(header("Authorization", "Bearer "+token), header("Cookie", "session="+cookie))
	path, body := "/api/rooms/intensive-care/messages?access_token="+inQuery, `{"text":"`+text+`"}`
	for _, fault := range []chat.Fault{{}, {Status: 200}, {Status: 400}, {Status: 500}, {Drop: true}} {
		fault.Body, fault.Header = inReply+text, http.Header{"Set-Cookie": {"session=" + cookie}}
		w.treatPosts(fault)
		alice.do("POST", path, body)
	}
	alice.do("POST", path, body+"broken").expect(400)
	alice.awaitRows(5)
	alice.get(api + "/inbox?expand=true&access_token=" + inQuery).expect(200)
	ticket := alice.do("POST", api+"/live/ticket", "").expect(200).json("ticket")
	w.chat.Stop()
	alice.get(path)
	alice.do("POST", path, body, async).expect(202)
	metrics := w.admin("GET", "/metrics", "").body
	must(t, w.process.Terminate(t.Context()))

	var files []byte
	must(t, filepath.WalkDir(w.process.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			files = append(files, content...)
		}
		return err
	}))
	if !strings.Contains(string(files), "intensive-care") || !strings.Contains(c.text(), "forward") {
		t.Fatal("the search would find nothing: Valkey's log or the traces are not readable")
	}
	for place, written := range map[string]string{"Valkey's files": string(files), "the log": w.logs(), "the traces": c.text(), "the metrics": metrics} {
		for _, secret := range []string{text, token, inQuery, cookie, inReply, ticket, baseSecret, base64.RawStdEncoding.EncodeToString([]byte(body))} {
			if strings.Contains(written, secret) {
				t.Errorf("%q is in %s", secret, place)
			}
		}
	}
	if strings.Contains(metrics, "intensive-care") || strings.Contains(metrics, "alice") {
		t.Error("a metric names a room or a user")
	}
}

func TestADeliveredRequestIsErasedAndAFailedOneIsKeptForARetry(t *testing.T) {
	t.Parallel()
	w := start(t)
	delivered := w.as("alice").post("ops", "one").expect(201).id()
	w.treatPosts(chat.Fault{Status: 400})
	failed := w.as("alice").post("ops", "two").expect(400).id()
	w.awaitFanout()
	keys := valkeyKeyNames(t, w.valkey)
	kept := func(name string) bool { return keys[store.ShardOf("ops").Key(name)] }
	equal(t, "which are kept", []bool{kept("state"), kept("request:" + delivered), kept("request:" + failed)}, []bool{false, false, true})
}

func TestASealedRequestOpensOnlyForItsOwnPost(t *testing.T) {
	t.Parallel()
	w := start(t)
	alice := w.as("alice").signIn()
	w.stopBackend()
	first, second := alice.enqueue("ops", "Divert to LIS"), alice.enqueue("ops", "Cancel that")
	w.stop()
	const copyField = "return redis.call('HSET', KEYS[1], ARGV[2], redis.call('HGET', KEYS[1], ARGV[1]))"
	w.valkeyDo("EVAL", copyField, "1", store.ShardOf("ops").Key("state"), second+"r", first+"r")
	must(t, w.chat.Start())
	w.run()
	eventually(t, "the post is found unreadable", func() bool { return strings.Contains(w.logs(), "cannot be read") })
	equal(t, "posts sent", w.chat.Requests(chat.RoutePost), 0)
}
