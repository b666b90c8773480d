// Package admin serves the operator's listener.
package admin

import (
	"net/http"
	"sync/atomic"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/proxy"
)

// Admin is the handler of the admin listener.
type Admin struct {
	proxy.Parts

	echo     *echo.Echo
	draining atomic.Bool
}

// New returns an Admin.
func New(parts proxy.Parts) *Admin {
	a := &Admin{Parts: parts, echo: echo.New()}
	a.echo.GET("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	a.echo.GET("/readyz", a.ready)
	a.echo.GET("/metrics", echo.WrapHandler(parts.Telemetry.Handler()))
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
