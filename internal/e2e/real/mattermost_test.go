package real

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
)

type mattermostPost struct {
	ID        string         `json:"id"`
	Channel   string         `json:"channel_id"`
	User      string         `json:"user_id"`
	Message   string         `json:"message"`
	PendingID string         `json:"pending_post_id"`
	Props     map[string]any `json:"props"`
}

// mattermost stands in for the server, with its documented replies and its 30 s of deduplication long past.
// Users u0 to u449 are in the channel ops.
type mattermost struct {
	mu              sync.Mutex
	posts           map[string]mattermostPost // by id: p9, p8 and so on
	down, loseReply bool
}

func (m *mattermost) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	answer := func(status int, value any) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(value)
	}
	refuse := func(status int, id string) {
		answer(status, map[string]any{"id": id, "message": id, "status_code": status})
	}
	user, known := strings.CutPrefix(strings.ToLower(r.Header.Get("Authorization")), "bearer token-")
	var post mattermostPost
	_ = json.NewDecoder(r.Body).Decode(&post)
	switch call := r.Method + " " + strings.TrimPrefix(r.URL.Path, "/api/v4"); {
	case m.down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case call == "GET /system/ping":
		answer(200, map[string]string{"status": "OK"})
	case !known:
		refuse(401, "api.context.session_expired.app_error")
	case call == "GET /users/me":
		answer(200, map[string]string{"id": user})
	case call == "GET /users" && r.FormValue("in_channel") == "ops":
		page, _ := strconv.Atoi(r.FormValue("page"))
		size, _ := strconv.Atoi(r.FormValue("per_page"))
		members := []map[string]string{}
		for i := page * min(size, 200); i < min((page+1)*min(size, 200), 450); i++ {
			members = append(members, map[string]string{"id": fmt.Sprint("u", i)})
		}
		answer(200, members)
	case call == "GET /channels/ops/posts":
		answer(200, map[string]any{"posts": m.newestLast()})
	case post.Channel != "ops":
		refuse(403, "api.context.permissions.app_error")
	case call == "PUT /posts/"+post.ID:
		m.posts[post.ID] = post
		answer(200, post)
	case call == "POST /posts":
		post.ID, post.User = fmt.Sprint("p", 9-len(m.posts)), user
		stored := post
		stored.PendingID = "" // not kept in the database
		if m.posts[post.ID] = stored; m.loseReply {
			m.loseReply = false
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		answer(201, post)
	default:
		refuse(404, "api.context.404.app_error")
	}
}

// newestLast is the posts as an object in which the room's last known event comes before a newer one.
func (m *mattermost) newestLast() json.RawMessage {
	var members []string
	for i := range len(m.posts) {
		id := fmt.Sprint("p", 9-i)
		text, _ := json.Marshal(m.posts[id])
		members = append(members, fmt.Sprintf("%q:%s", id, text))
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}

func TestMattermostsClientWorksThroughThePreset(t *testing.T) {
	t.Parallel()
	m := &mattermost{posts: map[string]mattermostPost{}}
	backend := httptest.NewServer(m)
	t.Cleanup(backend.Close)
	postern := startPostern(t, withPreset("mattermost", backend.URL)+"\ndelivery: {wait: 8s}")
	set := func(flag *bool, value bool) func() {
		return func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			*flag = value
		}
	}
	runScript(t, map[string]func(){"lose-reply": set(&m.loseReply, true), "stop": set(&m.down, true), "return": set(&m.down, false)},
		"testdata/mattermost.js", postern.URL)

	eventuallyEqual(t, "the inbox of a member on the third page", func() []string { return inbox(postern, "token-u449", "rows.#.event_id") },
		[]string{"p9", "p9", "p8", "p7"})
	_, history := call("GET", backend.URL+"/api/v4/channels/ops/posts", "", "Authorization", "Bearer token-u1")
	equal(t, "the channel", stringsAt(history, "posts.@values.#.message"), []string{"Divert to OPO", "Cancel that", "Hold"})
}
