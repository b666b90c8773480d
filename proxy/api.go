package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/labstack/echo/v4"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/identity"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/outbox"
)

// maxAPIBody bounds the body of a call to the client API.
const maxAPIBody = 4 << 10

// call is a request to the client API from someone who has been identified.
type call struct {
	echo.Context
	identity.Identity
	ctx     context.Context
	request *backend.Message
}

// identify returns who made a request, having checked its origin.
func (p *Proxy) identify(ctx context.Context, r *http.Request, request *backend.Message) (identity.Identity, *Problem) {
	if problem := p.checkOrigin(r, request); problem != nil {
		return identity.Identity{}, problem
	}
	caller, err := p.Identity.Identify(ctx, request)
	if err != nil {
		return caller, p.problemOf(err)
	}
	return caller, nil
}

// caller lets anyone with an identity in, even a stale one.
func (p *Proxy) caller(handle func(*call) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		c.Response().Header().Set("Cache-Control", "no-store")
		request, ticketed := c.Get(ticketKey).(*backend.Message)
		if !ticketed {
			request = &backend.Message{Method: r.Method, Target: backend.Target(r), Host: r.Host, Header: r.Header}
			var problem *Problem
			if r.ContentLength != 0 {
				if request.Body, problem = readBody(c.Response(), r, io.LimitReader(r.Body, maxAPIBody+1), maxAPIBody); problem != nil {
					return problem
				}
			}
			cfg := &p.Config.Load().Identity
			if err := request.CheckFields(cfg.Credentials, cfg.Asserted()); err != nil {
				return badRequest("ambiguous_field", err.Error())
			}
		}
		who, problem := p.identify(r.Context(), r, request)
		if problem != nil {
			return problem
		}
		p.allowOrigin(c.Response().Header(), r)
		return handle(&call{c, who, r.Context(), request})
	}
}

var errStale = unavailable("identity_unavailable", "the backend cannot confirm these credentials at present")

// reader lets in those who may read an inbox: named users for whom the backend has lately vouched.
func (p *Proxy) reader(handle func(*call) error) echo.HandlerFunc {
	return p.caller(func(c *call) error {
		if !p.Config.Load().Identity.Named() {
			return &Problem{Status: http.StatusNotFound, Code: "no_inbox", Detail: "there are no inboxes, since Postern is configured without identity"}
		}
		if c.Stale {
			return errStale
		}
		return handle(c)
	})
}

// traced gives a call a trace of its own, linked to the caller's.
func (p *Proxy) traced(name string, next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		ctx, span := p.Telemetry.Tracer.Start(r.Context(), name, trace.WithSpanKind(trace.SpanKindServer),
			trace.WithLinks(trace.LinkFromContext(telemetry.Extract(r.Context(), r.Header))))
		defer span.End()
		c.SetRequest(r.WithContext(ctx))
		if err := next(c); err != nil {
			c.Error(err)
		}
		status := c.Response().Status
		span.SetAttributes(attribute.String("http.request.method", r.Method), attribute.String("http.route", c.Path()), attribute.Int("http.response.status_code", status))
		if status >= 500 {
			telemetry.Fail(span, "unavailable")
		}
		return nil
	}
}

// apiError answers a call that failed. These are always Problems, whatever the routes' templates.
func (p *Proxy) apiError(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	var problem Problem
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		problem = Problem{Status: routing.Code, Code: "not_found", Detail: "Postern has no such call"}
	} else {
		problem = *p.problemOf(err)
	}
	if c.Response().Header().Get(allowOrigin) == "" {
		p.allowOrigin(c.Response().Header(), c.Request())
	}
	problem.write(c.Response())
}

// unknown takes what is under /_postern but is no call.
func (p *Proxy) unknown(c echo.Context) error {
	if isPreflight(c.Request()) && p.preflight(c.Response(), c.Request()) {
		return nil
	}
	return echo.ErrNotFound
}

func (p *Proxy) receipt(c *call) error {
	return p.withPost(c, http.StatusOK, nil)
}

func (p *Proxy) withdraw(c *call) error {
	if c.Stale {
		return errStale
	}
	return p.withPost(c, http.StatusOK, p.Outbox.Withdraw)
}

func (p *Proxy) retry(c *call) error {
	if c.Stale {
		return errStale
	}
	return p.withPost(c, http.StatusAccepted, func(ctx context.Context, id string) (*outbox.Post, error) { return p.Outbox.Resend(ctx, id, c.request) })
}

// withPost answers with the receipt of the caller's own post, after doing something to it. To anyone else it does not exist.
func (p *Proxy) withPost(c *call, status int, action func(context.Context, string) (*outbox.Post, error)) error {
	post, err := p.Outbox.Get(c.ctx, c.Param("id"))
	if err == nil && post.Sender != c.User {
		return outbox.ErrNotFound
	}
	if err == nil && action != nil {
		post, err = action(c.ctx, post.ID)
	}
	if post == nil {
		return err
	}
	c.Response().Header().Set("Postern-Message-Id", post.ID)
	c.Response().Header().Set("Postern-State", string(post.Status()))
	if err != nil {
		problem := *p.problemOf(err)
		problem.Receipt = post.Receipt()
		return &problem
	}
	return c.JSON(status, post.Receipt())
}
