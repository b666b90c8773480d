package proxy

import (
	"cmp"

	"github.com/postern/postern/config"
	"github.com/postern/postern/outbox"
)

// goesDirect reports whether a post is to pass through, because of the mode or because its room is not switched on.
func (x *exchange) goesDirect(problem *Problem) bool {
	switch {
	case x.cfg.Mode == config.ModeQueue && (x.cfg.Rollout.All() || x.Room != "" && x.cfg.Rollout.Includes(x.Room)):
		return false
	case x.Room != "" && len(x.Store.Health().Nodes) > 0 && x.entangled():
		return false
	case x.cfg.Mode == config.ModeShadow:
		x.shadow(problem)
	}
	x.Telemetry.Requests.Inc("direct")
	return true
}

// entangled reports whether going direct could overtake a queued post, or double one that Postern has taken.
// A Valkey that does not answer is down, and holds nothing back.
func (x *exchange) entangled() bool {
	ctx := x.r.Context()
	if depth, err := x.Outbox.Depth(ctx, x.Room); depth > 0 || err != nil || x.Key == "" {
		return depth > 0
	}
	caller, err := x.Identity.Identify(ctx, x.Request)
	if err != nil {
		return false
	}
	known, err := x.Outbox.Get(ctx, outbox.ID(caller.User, caller.Device, x.Route.Name, x.Room, x.Key))
	return err == nil && known.State != outbox.Failed
}

// shadow reports what would have become of a post.
func (x *exchange) shadow(problem *Problem) {
	if problem == nil && len(x.Store.Health().Nodes) > 0 {
		_, problem = x.identify(x.r.Context(), x.r, x.Request)
	}
	result, detail := "keyed", ""
	if problem != nil {
		result, detail = problem.Code, problem.Detail
	} else if x.Key == "" {
		result = "keyless"
	}
	x.Telemetry.Shadow.Inc(x.Route.Name, result)
	if _, seen := x.shadowed.LoadOrStore([2]string{x.Route.Name, result}, true); !seen {
		x.Telemetry.Log.Info("shadow: the first post of its kind", "route", x.Route.Name, "result", result, "detail", cmp.Or(detail, "it would be queued"))
	}
}
