// Package backend is all that Postern says to the chat backend, and how it reads the replies:
// posts, look-ups, member lists, identity requests and the probe.
package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/telemetry"
)

const (
	// maxReply bounds any reply that is read into memory.
	maxReply = 64 << 20
	// askTimeout bounds Postern's own requests.
	askTimeout = 10 * time.Second
)

var errLongReply = errors.New("the reply is too long")

// Backend is the chat backend.
type Backend struct {
	*Health

	cfg  *config.Live
	pool atomic.Pointer[Pool]
}

// New returns a Backend that counts as down until Run's first probe passes.
func New(cfg *config.Live, t *telemetry.Telemetry) (*Backend, error) {
	b := &Backend{cfg: cfg}
	b.Health = newHealth(cfg, t.Log, b.Probe)
	return b, b.Reconnect(cfg.Load())
}

// Reconnect makes new requests use cfg's address and certificates.
func (b *Backend) Reconnect(cfg *config.Config) error {
	pool, err := newPool(&cfg.Upstream)
	if err != nil {
		return err
	}
	if old := b.pool.Swap(pool); old != nil {
		old.close()
	}
	return nil
}

// Pool returns the connections that are in use now.
func (b *Backend) Pool() *Pool { return b.pool.Load() }

// Close closes the idle connections.
func (b *Backend) Close() { b.Pool().close() }

// Probe returns nil if the backend is up.
func (b *Backend) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	reply, err := b.Ask(ctx, b.cfg.Load().Upstream.Probe, nil, &Message{})
	if err == nil && reply.Status >= 500 {
		err = fmt.Errorf("the probe got status %d", reply.Status)
	}
	return err
}

// ForwardingHeaders are those in which a proxy says where a request came from.
var ForwardingHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port", "X-Real-Ip"}

// contextHeaders tell the backend who the client is, apart from its credentials. Sessions may be bound to them.
var contextHeaders = append([]string{"User-Agent"}, ForwardingHeaders...)

// Caller returns all of a request that Postern needs to ask the backend something in its sender's name.
func Caller(request *Message, credentials config.Selector) *Message {
	caller := &Message{Target: "/", Host: request.Host, Header: make(http.Header, 4)}
	caller.adopt(request, credentials)
	return caller
}

func (m *Message) adopt(caller *Message, credentials config.Selector) {
	for _, name := range contextHeaders {
		if values := caller.Header[name]; len(values) > 0 {
			m.Header[name] = values
		}
	}
	for _, f := range credentials {
		switch {
		case m.Body != nil || len(caller.Values(f)) == 0:
		case f.Source == config.Form:
			m.Header.Set("Content-Type", urlencoded)
		case f.Source == config.JSON:
			m.Header.Set("Content-Type", "application/json")
			m.Body = []byte("{}")
		}
	}
	m.CopyFields(caller, credentials)
}

// Ask makes one of the configured requests in a caller's name, and returns the reply, decoded.
func (b *Backend) Ask(ctx context.Context, r config.Request, values map[string]string, caller *Message) (*Message, error) {
	request, err := b.request(r, values, caller)
	if err != nil {
		return nil, err
	}
	return b.Do(ctx, request)
}

func (b *Backend) request(r config.Request, values map[string]string, caller *Message) (*Message, error) {
	target, err := r.Expand(values)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	request := &Message{Method: r.Method, Target: target, Host: caller.Host, Header: http.Header{"Accept": {"application/json, */*"}}}
	request.adopt(caller, b.cfg.Load().Identity.Credentials)
	return request, nil
}

// Do sends a request that is harmless to repeat, and returns the reply, decoded.
func (b *Backend) Do(ctx context.Context, request *Message) (*Message, error) {
	telemetry.Inject(ctx, request.Header)
	request.Header.Set("User-Agent", cmp.Or(request.Header.Get("User-Agent"), "postern"))
	deadline := time.Now().Add(askTimeout)
	reply, err := b.Pool().exchange(ctx, request, deadline, maxReply, nil)
	if errors.Is(err, errStale) {
		reply, err = b.Pool().exchange(ctx, request, deadline, maxReply, nil)
	}
	if err != nil {
		return nil, err
	}
	return reply.Plain()
}

// RemoveHopByHop removes the headers that concern one connection only.
func RemoveHopByHop(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			name = http.CanonicalHeaderKey(strings.TrimSpace(name))
			if !slices.Contains(contextHeaders, name) { // a client cannot hide who it is
				delete(header, name)
			}
		}
	}
	for _, name := range [...]string{"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade"} {
		delete(header, name)
	}
}
