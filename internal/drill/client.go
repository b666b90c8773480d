package drill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/testbed"
)

const (
	callTimeout = 3 * time.Second
	retryPause  = 100 * time.Millisecond
	// wander is the number of calls, on average, after which a session moves to another replica.
	wander = 50
)

// client is what all sessions share.
type client struct {
	http http.Client
	urls []string

	mu         sync.Mutex
	unexpected Finding
}

func newClient(replicas []*testbed.Replica) *client {
	c := &client{http: http.Client{Timeout: callTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}}
	for _, r := range replicas {
		c.urls = append(c.urls, r.URL)
	}
	return c
}

func (c *client) close() { c.http.CloseIdleConnections() }

// surprises reports the replies that no fault excuses.
func (c *client) surprises() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unexpected.Count == 0 {
		return nil
	}
	return fmt.Errorf("%d unexpected replies, such as:\n  %s", c.unexpected.Count, strings.Join(c.unexpected.Examples, "\n  "))
}

// A session is one caller. It keeps to one replica for a while, and leaves one that fails it.
type session struct {
	*client
	replica int
}

func (c *client) session() *session { return &session{client: c, replica: rand.IntN(len(c.urls))} }

func (s *session) move() { s.replica = (s.replica + 1) % len(s.urls) }

type call struct {
	user, method, path, body string
	header                   http.Header
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

// insist repeats a call, as a careful client would, until take accepts the
// reply. It reports false if ctx ends first.
func (s *session) insist(ctx context.Context, c call, take func(reply) bool) bool {
	if rand.IntN(wander) == 0 {
		s.move()
	}
	var last string // the latest outcome that was not ctx's doing
	for {
		r, err := s.try(ctx, c)
		if err == nil && take(r) {
			return true
		}
		if err == nil {
			last = fmt.Sprintf("%d %.200q", r.status, r.body)
		} else if ctx.Err() == nil {
			last = err.Error()
		}
		if err == nil && r.status != http.StatusServiceUnavailable && r.status != http.StatusTooManyRequests {
			s.note(c, last)
		}
		s.move()
		if !sleep(ctx, retryPause+rand.N(retryPause)) {
			if errors.Is(context.Cause(ctx), errStalled) {
				s.note(c, "to the end, "+last)
			}
			return false
		}
	}
}

func (s *session) note(c call, outcome string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unexpected.add("%s %s %s by %s: %s", c.method, c.path, c.body, c.user, outcome)
}

func (s *session) try(ctx context.Context, c call) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, c.method, s.urls[s.replica]+c.path, strings.NewReader(c.body))
	if err != nil {
		return reply{}, err
	}
	if c.header != nil {
		request.Header = c.header.Clone()
	}
	request.Header.Set("Authorization", "Bearer "+chat.Token(c.user))
	response, err := s.http.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, body}, err
}
