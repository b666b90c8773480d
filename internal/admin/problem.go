package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/outbox"
)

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
