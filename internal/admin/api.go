package admin

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"
)

const (
	maxRequest  = 1 << 20
	defaultPage = 50
	// MaxPage is the most posts or members in one reply.
	MaxPage = 1000
)

func (a *Admin) routeAPI() {
	api := a.echo.Group("/api", a.authorize)
	api.GET("/status", endpoint(a.status))
	api.GET("/pulse", endpoint(a.pulse))
	api.GET("/posts", endpoint(a.list, "list", "room", "sender", "reason", "after", "limit"))
	api.GET("/posts/:id", endpoint(a.explain, "member", "after", "limit"))
	api.GET("/find", endpoint(a.find, "user", "device", "room", "key"))
	for _, action := range []Action{Retry, Discard, MarkDelivered} {
		api.POST("/"+string(action), endpoint(func(c echo.Context) (Outcome, error) { return a.act(c, action) }))
	}
	api.GET("/pause", endpoint(func(c echo.Context) (Pauses, error) { return a.pausesFor(c, c.QueryParam("room")) }, "room"))
	api.POST("/pause", endpoint(func(c echo.Context) (Pauses, error) { return a.setPause(c, "pause", a.Outbox.Pause) }))
	api.POST("/resume", endpoint(func(c echo.Context) (Pauses, error) { return a.setPause(c, "resume", a.Outbox.Resume) }))
	api.POST("/erase", endpoint(a.erase))
}

// endpoint serves what handle returns as JSON. It refuses any other parameters than those named:
// a filter that is misspelt must not pass for none.
func endpoint[T any](handle func(echo.Context) (T, error), parameters ...string) echo.HandlerFunc {
	return func(c echo.Context) error {
		query, err := url.ParseQuery(c.QueryString())
		if err != nil {
			return invalid("the query cannot be read: %v", err)
		}
		for name := range query {
			if !slices.Contains(parameters, name) {
				return invalid("this call has no parameter %q", name)
			}
		}
		reply, err := handle(c)
		if err != nil {
			return err
		}
		return c.JSON(http.StatusOK, reply)
	}
}

func decode[T any](c echo.Context) (request T, err error) {
	decoder := json.NewDecoder(http.MaxBytesReader(c.Response().Writer, c.Request().Body, maxRequest))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return request, invalid("the body is not the JSON that this call takes: %v", err)
	}
	return request, nil
}

func pageSize(c echo.Context) (int, error) {
	if c.QueryParam("limit") == "" {
		return defaultPage, nil
	}
	limit, err := strconv.Atoi(c.QueryParam("limit"))
	if err != nil || limit < 1 || limit > MaxPage {
		return 0, invalid("limit must be a whole number from 1 to %d", MaxPage)
	}
	return limit, nil
}

// audit logs a change that an operator made, whatever log.level is. With an error, it may have been made in part.
func (a *Admin) audit(c echo.Context, action string, err error, details ...any) {
	record := slog.NewRecord(time.Now(), slog.LevelInfo, "operator action", 0)
	record.Add(append([]any{"action", action, "from", c.Request().RemoteAddr}, details...)...)
	if err != nil {
		record.Add("error", err)
	}
	_ = a.Telemetry.Log.Handler().Handle(c.Request().Context(), record)
}
