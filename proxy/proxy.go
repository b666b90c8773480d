// Package proxy is Postern's public edge. It intercepts posts, serves the client API under /_postern,
// and passes everything else through unchanged.
package proxy

import (
	"bytes"
	"context"
	"hash/crc32"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/postern/postern/client"
	"github.com/postern/postern/config"
	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/cache"
	"github.com/postern/postern/internal/identity"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/outbox"
	"github.com/postern/postern/presence"
)

// APIPath is where the client API is.
const APIPath = "/_postern/v1"

// Parts is what a Proxy is made of.
type Parts struct {
	Config    *config.Live
	Store     *store.Store
	Backend   *backend.Backend
	Identity  *identity.Verifier
	Outbox    *outbox.Outbox
	Inbox     *inbox.Inbox
	Presence  *presence.Presence
	Telemetry *telemetry.Telemetry
}

// Proxy is the handler of the public listener.
type Proxy struct {
	Parts

	echo     *echo.Echo
	reverse  *httputil.ReverseProxy
	policies *cache.Cache[string, corsPolicy] // by origin
	buffered atomic.Int64                     // bytes of posts in memory
	posting  atomic.Int64                     // posts that have not been answered

	shadowed   sync.Map // the routes and results that shadow mode has logged
	complaints rate.Sometimes

	// draining ends when Drain is called.
	draining context.Context
	drain    context.CancelFunc
	sockets  sync.WaitGroup
}

// New returns a Proxy.
func New(parts Parts) *Proxy {
	p := &Proxy{Parts: parts, echo: echo.New(), policies: cache.New[string, corsPolicy](1024, 0, nil)}
	p.draining, p.drain = context.WithCancel(context.Background())
	p.complaints.Interval = 10 * time.Second
	p.reverse = p.newReverseProxy()

	e := p.echo
	e.HTTPErrorHandler = p.apiError
	api := e.Group(APIPath)
	api.GET("/messages/:id", p.caller(p.receipt))
	api.DELETE("/messages/:id", p.caller(p.withdraw))
	api.POST("/messages/:id/retry", p.caller(p.retry))
	api.GET("/inbox", p.traced("inbox.sync", p.reader(p.sync)))
	api.POST("/inbox/ack", p.traced("inbox.ack", p.reader(p.ack)))
	api.POST("/live/ticket", p.reader(p.ticket))
	api.GET("/live", p.redeem(p.reader(p.live)))
	e.GET("/_postern/client.js", serveClient)
	e.RouteNotFound("/_postern/*", p.unknown)
	// Any would take only the methods that Echo knows. Posts are matched by hand, since Echo
	// decodes paths unevenly, and would let some spellings slip past the queue.
	e.RouteNotFound("/*", func(c echo.Context) error {
		p.front(c.Response().Writer, c.Request()) // Echo's own writer takes a 1xx for the final status
		return nil
	})
	return p
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if p.draining.Err() != nil && r.Header.Get("Upgrade") == "" {
		w.Header().Set("Connection", "close")
	}
	setForwarded(r, p.Config.Load().TrustedProxies)
	p.echo.ServeHTTP(w, r)
}

// Routes lists the client API's methods and paths.
func (p *Proxy) Routes() []*echo.Route { return p.echo.Routes() }

// Drain asks clients to go elsewhere: it closes sockets, ends long polls, and keeps no connection alive.
// Requests are still served.
func (p *Proxy) Drain() { p.drain() }

// Settle returns once each post has had its answer and each socket has closed. Call it after Drain,
// and after the listener has closed.
func (p *Proxy) Settle(ctx context.Context) {
	for p.posting.Load() > 0 && store.Sleep(ctx, 10*time.Millisecond) {
		continue
	}
	p.sockets.Wait()
}

// front takes every request that is meant for the backend.
func (p *Proxy) front(w http.ResponseWriter, r *http.Request) {
	cfg := p.Config.Load()
	if leavesBase(cfg.Upstream.URL.Path, r.URL.Path) {
		badRequest("bad_path", "the path leads out of the backend's base path").write(w)
		return
	}
	if isPreflight(r) && cfg.Mode != config.ModeShadow &&
		len(Candidates(cfg, r.Header.Get("Access-Control-Request-Method"), backend.Target(r))) > 0 && p.preflight(w, r) {
		return
	}
	if candidates := Candidates(cfg, r.Method, backend.Target(r)); len(candidates) == 0 || !p.intercept(w, r, cfg, candidates) {
		p.passThrough(w, r)
	}
}

var clientTag = `"` + store.Itoa(int64(crc32.ChecksumIEEE(client.Bundle))) + `"`

func serveClient(c echo.Context) error {
	header := c.Response().Header()
	header.Set("Access-Control-Allow-Origin", "*") // a module script is fetched with CORS
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", clientTag)
	http.ServeContent(c.Response(), c.Request(), "client.js", time.Time{}, bytes.NewReader(client.Bundle))
	return nil
}
