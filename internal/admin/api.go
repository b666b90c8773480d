package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/outbox"
)

const (
	maxRequest  = 1 << 20
	defaultPage = 50
	// MaxPage is the most posts or members in one reply.
	MaxPage = 1000
)

// Token returns the token that the API asks for: admin.token, or else one derived from the first secret.
func Token(cfg *config.Config) (string, error) {
	if cfg.Admin.Token != "" {
		return cfg.Admin.Token, nil
	}
	secrets, err := store.Secrets(cfg, false)
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(store.Derive(secrets[0], "admin token")), nil
}

// ConsoleLink returns an address that opens the console signed in. The token is in the fragment, which browsers do not send.
func ConsoleLink(base, token string) string {
	return strings.TrimSuffix(base, "/") + "/#" + url.Values{"token": {token}}.Encode()
}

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

func (a *Admin) authorize(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Response().Header().Set("Cache-Control", "no-store")
		token, err := Token(a.Config.Load())
		if err != nil {
			a.Telemetry.Log.Error("the operator's token cannot be derived, so nobody is let in", "error", err)
		}
		scheme, given, _ := strings.Cut(c.Request().Header.Get("Authorization"), " ")
		want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(given))
		if err != nil || !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
			c.Response().Header().Set("WWW-Authenticate", "Bearer")
			return &Error{Status: http.StatusUnauthorized, Detail: "the token is missing or wrong: `postern token` prints it"}
		}
		return next(c)
	}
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

// Error is what the API answers when a call fails: an RFC 9457 problem.
type Error struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *Error) Error() string { return p.Detail }

func invalid(format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Detail: fmt.Sprintf(format, args...)}
}

// problemOf decides what an error means. What it does not know is Valkey's.
func problemOf(err error) *Error {
	if problem, ok := errors.AsType[*Error](err); ok {
		return problem
	}
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		return &Error{Status: routing.Code, Detail: "there is no such call"}
	}
	status := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, outbox.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, outbox.ErrCursor):
		status = http.StatusBadRequest
	case errors.Is(err, outbox.ErrInFlight), errors.Is(err, outbox.ErrDelivered), errors.Is(err, outbox.ErrErased), errors.Is(err, outbox.ErrFanningOut):
		status = http.StatusConflict
	}
	return &Error{Status: status, Detail: err.Error()}
}

func writeProblem(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	problem := *problemOf(err)
	problem.Title = http.StatusText(problem.Status)
	c.Response().Header().Set("Content-Type", "application/problem+json")
	_ = c.JSON(problem.Status, problem)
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
