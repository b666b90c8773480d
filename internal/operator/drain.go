package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/admin"
	"github.com/postern/postern/internal/store"
)

const (
	// pollEvery is how often a command that waits asks again.
	pollEvery = 250 * time.Millisecond
	// progressEvery is the least time between two lines of progress.
	progressEvery = time.Second
)

// Drain shows progress, and returns nil only once nothing is queued, in flight or awaiting fan-out.
// It outlasts a replica or a Valkey that is away for a while.
func (t *Terminal) Drain(ctx context.Context) error {
	left, said, saidAt := "Postern has not answered", "", time.Time{}
	heard := false
	for pause := time.Duration(0); store.Sleep(ctx, pause); pause = pollEvery {
		status, err := get[admin.Status](ctx, t.Client, "status", nil)
		problem, refused := errors.AsType[*admin.Error](err)
		switch q := status.Queue; {
		case ctx.Err() != nil:
			continue
		case err != nil && (!heard || refused && problem.Status < http.StatusInternalServerError):
			return err
		case err != nil:
			left = err.Error()
		case q != nil && q.Posts == 0 && q.FanoutRooms == 0:
			return t.show(status, func(s *sheet) { s.drained(status) })
		default:
			left = remainder(status)
		}
		heard = true
		if left != said && time.Since(saidAt) >= progressEvery {
			_, _ = fmt.Fprintln(t.Progress, escape(left))
			said, saidAt = left, time.Now()
		}
	}
	return fmt.Errorf("not drained: %s", escape(left))
}

func remainder(status admin.Status) string {
	var parts []string
	if q := status.Queue; q != nil {
		parts = append(parts, fmt.Sprintf("Queued: %s. Fan-out: %s.", lineOf(q), fanoutOf(q)))
		if q.Paused.All || len(q.Paused.Rooms) > 0 {
			parts = append(parts, "Paused rooms do not drain.")
		}
	}
	for _, finding := range status.Findings {
		if finding.Severity == "error" {
			parts = append(parts, finding.Text)
		}
	}
	return cmp.Or(strings.Join(parts, " "), "Valkey cannot be read.")
}

func (s *sheet) drained(status admin.Status) {
	s.row("Drained: nothing is queued, in flight or awaiting fan-out.")
	for _, list := range []string{"failed", "unknown", "fanout"} {
		if n := status.Queue.Lists[list]; n > 0 {
			s.linef("`postern list %s` still has %s.", list, admin.Count(n, "post"))
		}
	}
	if slices.ContainsFunc(status.Replicas, func(r admin.Replica) bool { return r.Mode == config.ModeQueue && r.State == admin.Serving }) {
		s.row("New posts are still queued. To stop that, set `mode: bypass` and reload.")
	}
}
