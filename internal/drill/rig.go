package drill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/testbed"
)

// Each user is in several rooms, so that each inbox mixes them.
const (
	roomCount = 64
	userCount = 48
	roomSize  = 3
)

// attemptTimeout is the replicas' delivery.timeout.
const attemptTimeout = 2 * time.Second

// configTemplate departs from the defaults only to shorten waits, to keep every
// row for the audit, and to forbid stepping aside, which the audit could not
// tell from reordering.
const configTemplate = `
secrets: [%q]
valkey: {url: %q}
upstream: {url: %q, probe: GET /api/ping}
identity: {request: GET /api/me, user: "json:id"}
recipients: {request: "GET /api/rooms/{room}/members", users: "json:members.#.id"}
delivery: {wait: 1s, timeout: %v, backoff: 50ms to 1s, max_stall: never}
inbox: {max_rows: 100000000}
routes:
  - name: post
    match: POST /api/rooms/{room}/messages
    room: path:room
    event_id: json:id
    %s
`

var routeEnding = map[Backend]string{
	Dedupe: `backend_dedupe: {key: "header:Idempotency-Key", window: 24h}`,
	Lookup: `lookup: {request: "GET /api/rooms/{room}/messages?limit=100", items: "json:messages", event_id: "json:id", sender: "json:user", key: "json:key"}`,
	Plain:  `when_unsure: report`,
}

// A rig is the servers of one drill.
type rig struct {
	chat     *chat.Server
	store    *testbed.Store
	link     *testbed.Link // between the replicas and a single Valkey; otherwise nil
	replicas []*testbed.Replica
	mischief atomic.Pointer[func() chat.Fault] // how the backend treats posts just now
}

func roomName(i int) string { return "room" + strconv.Itoa(i) }
func userName(i int) string { return "user" + strconv.Itoa(i) }

func roomMembers(room int) []string {
	members := make([]string, roomSize)
	for i := range members {
		members[i] = userName((room + i*i*7) % userCount)
	}
	return members
}

func (r *rig) start(ctx context.Context, o Options) (err error) {
	r.chat = chat.New(chat.Options{Dedupe: o.Backend == Dedupe})
	r.chat.OnPost(r.treat)
	for i := range roomCount {
		r.chat.SetMembers(roomName(i), roomMembers(i)...)
	}
	if err := r.chat.Start(); err != nil {
		return err
	}

	if r.store, err = testbed.StartValkey(ctx, o.Dir, testbed.ValkeyOptions{Topology: o.Topology}); err != nil {
		return err
	}
	valkeyURL := r.store.URL
	if o.Topology == testbed.Single {
		if r.link, err = testbed.StartRelay(r.store.Nodes[0].Addr); err != nil {
			return err
		}
		valkeyURL = "valkey://" + r.link.Addr
	}

	config := fmt.Sprintf(configTemplate, rand.Text()+rand.Text(), valkeyURL, r.chat.URL(), attemptTimeout, routeEnding[o.Backend])
	for i := range o.Replicas {
		replica, err := testbed.NewReplica(o.Binary, filepath.Join(o.Dir, "postern-"+strconv.Itoa(i+1)), config)
		if err != nil {
			return err
		}
		r.replicas = append(r.replicas, replica)
		if err := replica.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

// treat is the backend's answer to a post.
func (r *rig) treat(p chat.Post) chat.Fault {
	if number, _ := postNumber(p.Text); refused(number) {
		return chat.Fault{Status: http.StatusForbidden}
	}
	if mischief := r.mischief.Load(); mischief != nil {
		return (*mischief)()
	}
	return chat.Fault{}
}

// ledger is all that the backend stored, by room.
func (r *rig) ledger() map[string][]chat.Message {
	ledger := map[string][]chat.Message{}
	for i := range roomCount {
		ledger[roomName(i)] = r.chat.Messages(roomName(i))
	}
	return ledger
}

// checkReplicas reports those that are down, for use when no fault has stopped one.
func (r *rig) checkReplicas() error {
	var errs []error
	for _, replica := range r.replicas {
		if !replica.Running() {
			errs = append(errs, fmt.Errorf("a replica has exited: see %s", replica.LogFile))
		}
	}
	return errors.Join(errs...)
}

func (r *rig) close() {
	for _, replica := range r.replicas {
		replica.Close()
	}
	if r.link != nil {
		r.link.Close()
	}
	if r.store != nil {
		r.store.Close()
	}
	r.chat.Close()
}
