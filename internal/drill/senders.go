package drill

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// The states in which a post ends.
const (
	delivered = "delivered"
	failed    = "failed"
	unknown   = "unknown"
)

const (
	repeatEvery = 20  // one accepted post in so many is sent again, as if its reply had been lost
	refuseEvery = 499 // the backend refuses one post in so many, every time that it sees it
)

// A post is what its sender knows of one message. Its text is its index in senders.posts.
type post struct {
	room, user string
	// These are ticks of one clock: before the first try, and after the first
	// reply that said that the post was stored. accepted is 0 if none did.
	sent, accepted int64
	id             string
	told           string  // its state in the latest such reply
	receipt        receipt // the last that was read
}

type receipt struct {
	State   string `json:"state"`
	EventID string `json:"event_id"`
	Reason  string `json:"reason"`
}

func ended(state string) bool { return state == delivered || state == failed || state == unknown }

func postBody(number int) string { return fmt.Sprintf(`{"text":"post %d"}`, number) }

func postNumber(text string) (int, error) { return strconv.Atoi(strings.TrimPrefix(text, "post ")) }

func refused(number int) bool { return number%refuseEvery == refuseEvery-1 }

// senders are all members of all rooms, posting at once.
type senders struct {
	client *client
	clock  atomic.Int64
	stored atomic.Int64

	mu    sync.Mutex
	posts []*post
}

func (s *senders) accepted() int { return int(s.stored.Load()) }

// run posts until enough says to stop, and finishes the posts that it has begun.
func (s *senders) run(ctx context.Context, seed uint64, enough func() bool) {
	var all sync.WaitGroup
	for room := range roomCount {
		// A sender who waits for the backend's reply lets the room drain. So some
		// rooms are often idle, and others always have a queue.
		waitEvery := 1 << (room % 5)
		for seat, user := range roomMembers(room) {
			random := rand.New(rand.NewPCG(seed, uint64(1+room*roomSize+seat)))
			session := s.client.session()
			all.Go(func() {
				// Every sender counts its keys from 1: they must not meet across users or rooms.
				for key := 1; ctx.Err() == nil && !enough(); key++ {
					s.send(ctx, session, &post{room: roomName(room), user: user}, key,
						random.IntN(waitEvery) == 0, random.IntN(repeatEvery) == 0)
				}
			})
		}
	}
	all.Wait()
}

func (s *senders) send(ctx context.Context, session *session, p *post, key int, wait, repeat bool) {
	s.mu.Lock()
	number := len(s.posts)
	s.posts = append(s.posts, p)
	s.mu.Unlock()

	c := call{
		user: p.user, method: http.MethodPost, path: "/api/rooms/" + p.room + "/messages", body: postBody(number),
		header: http.Header{"Content-Type": {"application/json"}, "Idempotency-Key": {strconv.Itoa(key)}},
	}
	if !wait {
		c.header.Set("Prefer", "respond-async")
	}
	take := func(r reply) bool {
		id := r.header.Get("Postern-Message-Id")
		if id == "" {
			return false
		}
		p.id, p.told = id, r.header.Get("Postern-State")
		return true
	}

	p.sent = s.clock.Add(1)
	if !session.insist(ctx, c, take) {
		return
	}
	p.accepted = s.clock.Add(1)
	s.stored.Add(1)
	if repeat {
		session.move()
		session.insist(ctx, c, take)
	}
}

// collectReceipts reads each accepted post's receipt until the post has ended
// or is gone. It gives up when no post has ended for a long time.
func (s *senders) collectReceipts(ctx context.Context) {
	var next, done atomic.Int64
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go abortWhenStill(waiting, giveUp, func() int { return int(done.Load()) })

	var all sync.WaitGroup
	for range roomCount {
		session := s.client.session()
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(s.posts) && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				p := s.posts[i]
				if p.accepted == 0 {
					continue
				}
				// After giving up, each of the rest still gets one look, so that only stuck posts count as lost.
				for pending := p.readReceipt(ctx, session); pending && sleep(waiting, retryPause); {
					pending = p.readReceipt(ctx, session)
				}
				done.Add(1)
			}
		})
	}
	all.Wait()
}

// readReceipt reports whether the post may yet end.
func (p *post) readReceipt(ctx context.Context, session *session) (pending bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	gone := false
	session.insist(ctx, call{user: p.user, method: http.MethodGet, path: "/_postern/v1/messages/" + p.id}, func(r reply) bool {
		gone = r.status == http.StatusNotFound
		return gone || r.status == http.StatusOK && json.Unmarshal(r.body, &p.receipt) == nil
	})
	return !gone && !ended(p.receipt.State)
}
