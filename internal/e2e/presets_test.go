package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const standInUpstream = "\nupstream: {url: http://127.0.0.1:9000}"

func TestTheSynapsePreset(t *testing.T) {
	t.Parallel()
	synapse, seen := &standIn{}, map[string]bool{}
	w := synapse.front(t, "preset: synapse"+standInUpstream, func(w http.ResponseWriter, r *http.Request) {
		name := r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]
		switch puppet := r.FormValue("user_id"); {
		case name == "versions":
		case name == "whoami" && puppet != "":
			fmt.Fprintf(w, `{"user_id":%q}`, puppet)
		case name == "whoami":
			fmt.Fprint(w, `{"user_id":"@ana:x","device_id":"D"}`)
		case name == "joined_members":
			fmt.Fprint(w, `{"joined":{"@ana:x":{},"@ben:x.y":{}}}`)
		default:
			first := !seen[name]
			if seen[name] = true; name == "limited" && first {
				w.WriteHeader(http.StatusTooManyRequests)
				fmt.Fprint(w, `{"errcode":"M_LIMIT_EXCEEDED","retry_after_ms":50}`)
				return
			}
			if synapse.stored = append(synapse.stored, name); strings.HasPrefix(name, "lost") && first {
				w.WriteHeader(http.StatusBadGateway)
			}
			fmt.Fprintf(w, `{"event_id":"$%s"}`, name)
		}
	})
	ana := w.as("ana")
	for _, c := range []struct{ method, path, state string }{
		{"PUT", "r0/rooms/!r%3Ax/send/m.room.message/1", "delivered"},
		{"PUT", "unstable/rooms/%21r:x/send/m.room.message/1", "delivered"}, // a repeat
		{"PUT", "api/v1/rooms/!r:x/send/m.reaction/limited", "delivered"},
		{"POST", "v3/rooms/!r:x/send/keyless", "delivered"},
		{"PUT", "v3/rooms/!r:x/redact/$1/2", "delivered"},
		{"PUT", "v3/rooms/!r:x/send/m.room.message/lost", "delivered"},
		{"PUT", "v3/rooms/!r:x/send/m.room.message/lost-by-puppet?user_id=@bot:x", "unknown"},
		{"PUT", "v3/rooms/!r:x/send/m.room.message/delayed?org.matrix.msc4140.delay=9", ""},
		{"PUT", "v3/rooms/!r:x/state/topic", ""},
	} {
		equal(t, c.path, ana.do(c.method, "/_matrix/client/"+c.path, "{}").state(), c.state)
	}
	synapse.expect(t, "1", "limited", "keyless", "2", "lost", "lost", "lost-by-puppet", "delayed", "topic")
	bad := ana.do("PUT", "/_matrix/client/v3/rooms/!r:x/send/m.room.message/3", "{", header("Origin", otherOrigin)).expect(http.StatusBadRequest).expectOrigins("*")
	equal(t, "an error", bad.json("errcode"), "M_UNKNOWN")
	rows := decodeReply[page](func() (r *reply) {
		eventually(t, "ben has five rows", func() bool { r = ana.get(api + "/inbox?user_id=@ben:x.y"); return r.json("rows.#") == "5" })
		return r
	}()).Rows
	equal(t, "ben's rows", eventIDs(rows), []string{"$1", "$limited", "$keyless", "$2", "$lost"})
}

func TestTheRocketChatPreset(t *testing.T) {
	t.Parallel()
	rocket, limited, pages := &standIn{}, false, 0
	w := rocket.front(t, "preset: rocketchat"+standInUpstream, func(w http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		body := gjson.ParseBytes(text)
		fail := func(reply string) { http.Error(w, reply, http.StatusBadRequest) }
		message := func(id string) string { return fmt.Sprintf(`{"_id":%q,"rid":"dm","u":{"_id":"u1"}}`, id) }
		switch id := body.Get("message._id").Str; strings.TrimPrefix(r.URL.Path, "/api/v1/") {
		case "me":
			fmt.Fprintf(w, `{"_id":%q,"success":true}`, r.Header.Get("X-User-Id"))
		case "rooms.membersOrderedByRole":
			fail(`{"success":false,"error":"error-room-type-not-supported"}`)
		case "im.members":
			if pages++; pages%2 == 0 { // so a list that began again would never end
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			fmt.Fprintf(w, `{"members":[%s]}`, map[string]string{"0": `{"_id":"u1"}`, "1": `{"_id":"u2"}`}[r.FormValue("offset")])
		case "chat.getMessage":
			fmt.Fprintf(w, `{"message":%s}`, message(r.FormValue("msgId")))
		case "chat.sendMessage":
			switch {
			case body.Get("message.ts").Exists():
				fail(`{"success":false,"error":"Message timestamp is out of sync","errorType":"error-message-ts-out-of-sync"}`)
			case id == "muted":
				fail(`{"success":false,"error":"You_have_been_muted"}`)
			case id == "read-only":
				fail(`{"success":false,"error":"You can't send messages because the room is readonly."}`)
			case slices.Contains(rocket.stored, id):
				fail(`{"success":false,"error":"Cannot read properties of undefined (reading 'starred')"}`)
			default:
				if rocket.stored = append(rocket.stored, id); id == "lost" {
					w.WriteHeader(http.StatusGatewayTimeout)
				}
				fmt.Fprintf(w, `{"message":%s,"success":true}`, message(id))
			}
		case "method.call/sendMessage":
			result := `"error":{"error":"too-many-requests","details":{"timeToReset":50}}`
			if id = body.Get("message.@fromstr.params.0._id").Str; id == "banned" {
				result = `"error":{"error":"error-not-allowed"}`
			} else if id == "muted on the web" {
				result = `"updated":[]`
			} else if limited = !limited; !limited {
				rocket.stored, result = append(rocket.stored, id), `"result":`+message(id)
			}
			fmt.Fprintf(w, `{"message":%q,"success":true}`, `{"msg":"result","id":"9",`+result+`}`)
		case "chat.postMessage", "chat.update", "chat.delete":
			fmt.Fprintf(w, `{"_id":"old","message":%s,"success":true}`, message("old"))
		}
	})
	as := func(id string) *user { return w.caller(header("X-User-Id", id), header("X-Auth-Token", "t")) }
	for _, c := range []struct{ path, body, want string }{
		{"chat.sendMessage", `{"message":{"_id":"a","rid":"dm","ts":"2012-01-01T00:00:00Z"}}`, "200 delivered true"},
		{"chat.sendMessage", `{"message":{"_id":"lost","rid":"dm"}}`, "200 delivered true"},
		{"chat.sendMessage", `{"message":{"_id":"muted","rid":"dm"}}`, "400 failed false"},
		{"chat.sendMessage", `{"message":{"_id":"read-only","rid":"dm"}}`, "400 failed false"},
		{"chat.sendMessage", `{"message":{}}`, "400  false"},
		{"method.call/sendMessage", rocketMethod("web"), "200 delivered true"},
		{"method.call/sendMessage", rocketMethod("web"), "200 delivered true"},
		{"method.call/sendMessage", rocketMethod("banned"), "200 failed true"},
		{"method.call/sendMessage", rocketMethod("muted on the web"), "200 failed true"},
		{"chat.postMessage", `{"roomId":"dm"}`, "200 delivered true"},
		{"chat.update", `{"roomId":"dm","msgId":"old"}`, "200 delivered true"},
		{"chat.delete", `{"roomId":"dm","msgId":"old"}`, "200 delivered true"},
	} {
		r := as("u1").do("POST", "/api/v1/"+c.path, c.body)
		equal(t, c.body+" gave "+r.body, fmt.Sprint(r.status, " ", r.state(), " ", r.json("success")), c.want)
	}
	rocket.expect(t, "a", "lost", "web")
	equal(t, "the rows in a direct message", eventIDs(as("u2").awaitRows(6)), []string{"a", "lost", "web", "old", "old", "old"})
}

func TestARocketChatWebPostStaysQueuedThroughAnOutage(t *testing.T) {
	t.Parallel()
	rocket, down := &standIn{}, true
	w := rocket.front(t, "preset: rocketchat"+standInUpstream, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") == "":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodGet:
			fmt.Fprint(w, `{"_id":"u1","members":[]}`)
		case down:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprintf(w, `{"message":%q,"success":true}`, `{"msg":"result","result":{"_id":"a"}}`)
		}
	})
	app := w.as("an OAuth app")
	queued := app.do("POST", "/api/v1/method.call/sendMessage", rocketMethod("a"), header("Prefer", "wait=1")).expect(http.StatusAccepted)
	equal(t, "what the client reads", queued.json("message.@fromstr.msg"), "result")
	rocket.with(func() { down = false })
	app.awaitState(queued.id(), "delivered")
}

func TestTheMattermostPresetWithACookieAndWithoutItsDatabase(t *testing.T) {
	t.Parallel()
	mattermost, noDatabase, failOnPost := &standIn{}, false, false
	w := mattermost.front(t, "preset: mattermost"+standInUpstream, func(w http.ResponseWriter, r *http.Request) {
		session, _ := r.Cookie("MMAUTHTOKEN")
		if r.Method == http.MethodPost && failOnPost {
			noDatabase, failOnPost = true, false
		}
		switch path := strings.TrimPrefix(r.URL.Path, "/api/v4/"); {
		case path == "system/ping":
			if noDatabase && r.FormValue("get_server_status") == "true" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		case noDatabase, session == nil, r.Method != http.MethodGet && r.Header.Get("X-Csrf-Token") != "csrf":
			http.Error(w, `{"id":"api.context.session_expired.app_error","status_code":401}`, http.StatusUnauthorized)
		case path == "users/me":
			fmt.Fprintf(w, `{"id":%q}`, session.Value)
		case path == "users":
			fmt.Fprint(w, `[{"id":"ana"},{"id":"ben"}]`)
		default:
			text, _ := io.ReadAll(r.Body)
			id := gjson.GetBytes(text, "pending_post_id").Str
			mattermost.stored = append(mattermost.stored, id)
			w.WriteHeader(http.StatusCreated)
			fmt.Fprintf(w, `{"id":%q,"channel_id":"ops"}`, id)
		}
	})
	as := func(name string) *user { return w.caller(header("Cookie", "MMUSERID=x; MMAUTHTOKEN="+name)) }
	post := func(name, id, csrf string, options ...option) *reply {
		return as(name).do("POST", "/api/v4/posts", fmt.Sprintf(`{"channel_id":"ops","pending_post_id":%q}`, id), append(options, header("X-Csrf-Token", csrf))...)
	}
	equal(t, "a wrong CSRF token", post("ana", "1", "old").expect(http.StatusUnauthorized).state(), "failed")
	post("ana", "1", "csrf").expect(http.StatusCreated)
	as("ben").awaitRows(1)

	mattermost.with(func() { failOnPost = true })
	id := post("ana", "2", "csrf", async).expect(http.StatusAccepted).id()
	w.awaitMetric(1, "postern_attempts_total", `outcome="not_taken"`)
	post("cy", "3", "csrf").expect(http.StatusServiceUnavailable)
	mattermost.with(func() { noDatabase = false })
	as("ana").awaitState(id, "delivered")
	mattermost.expect(t, "1", "2")
}

func rocketMethod(id string) string {
	return fmt.Sprintf(`{"message":%q}`, `{"msg":"method","id":"9","method":"sendMessage","params":[{"_id":"`+id+`","rid":"dm","msg":"x"}]}`)
}
