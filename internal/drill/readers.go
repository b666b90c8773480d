package drill

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// readPause lets rows gather, so that readers leave the machine to the senders.
const readPause = 250 * time.Millisecond

// A row is one entry of an inbox.
type row struct {
	Type    string `json:"type"`
	Room    string `json:"room"`
	EventID string `json:"event_id"`
	Sender  string `json:"sender"`
	ID      string `json:"id"` // only in the sender's own row
}

type page struct {
	Rows   []row  `json:"rows"`
	Cursor string `json:"cursor"`
	More   bool   `json:"more"`
	Reset  bool   `json:"reset"`
}

// readers are all users, each following its inbox by cursor through every
// fault. What they gather is what a client would have shown, so a cursor that
// skips or repeats a row is caught just as a wrong inbox is.
type readers struct {
	client *client

	mu   sync.Mutex
	read map[string][]row // by user
	seen int              // counts rows read again after a reset, too
}

func newReaders(c *client) *readers { return &readers{client: c, read: map[string][]row{}} }

func (r *readers) run(ctx context.Context) {
	var all sync.WaitGroup
	for i := range userCount {
		all.Go(func() { r.follow(ctx, userName(i)) })
	}
	all.Wait()
}

func (r *readers) follow(ctx context.Context, user string) {
	session := r.client.session()
	query := url.Values{"limit": {"1000"}, "wait": {"1"}}
	for {
		var p page
		if !session.insist(ctx, call{user: user, method: http.MethodGet, path: "/_postern/v1/inbox?" + query.Encode()}, func(r reply) bool {
			return r.status == http.StatusOK && json.Unmarshal(r.body, &p) == nil
		}) {
			return
		}
		r.mu.Lock()
		if p.Reset {
			r.read[user] = nil // the page starts at the oldest row, and the drill keeps them all
		}
		r.read[user] = append(r.read[user], p.Rows...)
		r.seen += len(p.Rows)
		r.mu.Unlock()

		query.Set("after", p.Cursor)
		if !p.More {
			sleep(ctx, readPause)
		}
	}
}

func (r *readers) rows() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen
}

// inboxes is what each user has read so far.
func (r *readers) inboxes() map[string][]row {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.read)
}
