// Package admin serves the operator's listener: health checks, metrics, the API under /api, and the console.
// The API's replies are this package's exported types. None holds message text or a credential.
package admin

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/proxy"
)

// Admin is the handler of the admin listener.
type Admin struct {
	proxy.Parts

	echo     *echo.Echo
	version  string
	started  time.Time
	draining atomic.Bool
}

// New returns an Admin.
func New(parts proxy.Parts, version string) *Admin {
	a := &Admin{Parts: parts, echo: echo.New(), version: version, started: time.Now().UTC()}
	a.echo.HTTPErrorHandler = writeProblem
	a.echo.GET("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	a.echo.GET("/readyz", a.ready)
	a.echo.GET("/metrics", echo.WrapHandler(parts.Telemetry.Handler()))
	a.routeAPI()
	a.routeConsole()
	return a
}

func (a *Admin) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.echo.ServeHTTP(w, r) }

// Drain makes /readyz fail from now on.
func (a *Admin) Drain() { a.draining.Store(true) }

// ready says whether this replica can take posts. The backend's state has no part in that: outages are what
// Postern is for. A load balancer should add ?exclude=valkey, so that traffic passes through while Valkey is down.
func (a *Admin) ready(c echo.Context) error {
	switch {
	case a.draining.Load():
		return c.String(http.StatusServiceUnavailable, "shutting down\n")
	case a.Store.Health().Err != nil && c.QueryParam("exclude") != "valkey":
		return c.String(http.StatusServiceUnavailable, "valkey is not usable\n")
	}
	return c.String(http.StatusOK, "ready\n")
}
