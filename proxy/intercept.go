package proxy

import (
	"context"
	"maps"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/outbox"
)

// exchange is one post, from its arrival to its answer.
type exchange struct {
	*Proxy
	outbox.Submission
	w        http.ResponseWriter
	r        *http.Request
	cfg      *config.Config
	template string
	async    bool
	status   int // of the answer
}

// intercept answers a post, or reports false if the request is to pass through after all.
func (p *Proxy) intercept(w http.ResponseWriter, r *http.Request, cfg *config.Config, candidates []Candidate) bool {
	p.posting.Add(1)
	defer p.posting.Add(-1)
	request := &backend.Message{Method: r.Method, Target: backend.Target(r), Host: r.Host, Header: maps.Clone(r.Header)}
	body := &meter{Reader: r.Body, p: p, limit: int64(cfg.Limits.Buffer)}
	defer body.release()

	var problem *Problem
	if certain := cfg.Mode == config.ModeQueue && cfg.Rollout.All() && len(candidates[0].Route.Where) == 0; certain && r.ContentLength > int64(cfg.Limits.Body) {
		problem = tooLarge(cfg.Limits.Body)
	} else {
		request.Body, problem = readBody(w, r, body, cfg.Limits.Body)
	}
	chosen, isPost := Choose(candidates, request)
	x := &exchange{Proxy: p, w: w, r: r, cfg: cfg, template: chosen.Template, Submission: outbox.Submission{Route: chosen.Route, Request: request}}
	if isPost {
		var flaw *Problem
		x.Room, x.Key, flaw = Extract(cfg, x.Route, request)
		if problem == nil {
			problem = flaw
		}
	}
	if !isPost || x.goesDirect(problem) {
		unread(r, request.Body)
		return false
	}
	x.serve(problem)
	return true
}

func (x *exchange) serve(problem *Problem) {
	backend.RemoveHopByHop(x.Request.Header)
	delete(x.Request.Header, "Content-Length")
	pref := takePreference(x.Request.Header, x.cfg.Delivery.Wait.Duration)
	x.async, x.Wait, x.Lingers = pref.async, pref.wait, !pref.async && x.Route.Lingers()

	ctx, span := x.Telemetry.Tracer.Start(telemetry.Extract(x.r.Context(), x.r.Header), "accept", trace.WithSpanKind(trace.SpanKindServer))
	defer span.End()
	if problem == nil {
		problem = x.accept(ctx)
	}
	if problem != nil {
		x.Telemetry.Requests.Inc(problem.Code)
		x.refuse(problem)
		if problem.Status >= 500 {
			telemetry.Fail(span, problem.Code)
		}
	}
	if span.IsRecording() {
		telemetry.Describe(span, "accept", x.ID, x.Room, attribute.String("http.request.method", x.r.Method),
			attribute.String("http.route", x.template), attribute.Int("http.response.status_code", x.status))
	}
}

// accept identifies the sender, stores the post, waits as long as it should, and answers. After a Problem it has not answered.
func (x *exchange) accept(ctx context.Context) (problem *Problem) {
	if x.Caller, problem = x.identify(ctx, x.r, x.Request); problem != nil {
		return problem
	}
	x.ID = outbox.ID(x.Caller.User, x.Caller.Device, x.Route.Name, x.Room, x.Key)
	var watch *outbox.Watch
	if x.Wait > 0 || x.Lingers {
		var err error
		if watch, err = x.Outbox.Watch(x.ID, x.Caller.User); err != nil {
			return x.problemOf(err)
		}
		defer watch.Close()
	}
	a, err := x.Outbox.Accept(ctx, &x.Submission)
	if err != nil {
		return x.problemOf(err)
	}
	if a.Repeat {
		x.Telemetry.Requests.Inc("repeat")
	} else {
		x.Telemetry.Requests.Inc("accepted")
	}
	post := a.Post
	if watch != nil {
		post = x.await(ctx, watch, post)
	}
	x.answer(ctx, a, post)
	return nil
}

func (x *exchange) await(ctx context.Context, watch *outbox.Watch, post *outbox.Post) *outbox.Post {
	post = watch.Wait(ctx, post, x.Wait)
	if !x.Lingers || x.Key != "" {
		return post
	}
	// The caller is about to see an error, and its retry will be a new post; so this one must end first.
	ctx, cancel := context.WithTimeout(ctx, 2*x.cfg.Delivery.Timeout.Duration+15*time.Second)
	defer cancel()
	for !post.State.Ended() && ctx.Err() == nil {
		if now, _ := x.Outbox.Lapse(ctx, post.ID); now != nil {
			post = now
		}
		post = watch.Wait(ctx, post, 250*time.Millisecond)
	}
	return post
}
