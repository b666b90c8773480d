package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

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

// Status shows the whole deployment.
func (t *Terminal) Status(ctx context.Context) error {
	status, err := Get[admin.Status](ctx, t.Client, "status", nil)
	if err != nil {
		return err
	}
	return t.show(status, func(s *sheet) {
		for _, finding := range status.Findings {
			s.row(finding.Severity+":", finding.Text)
		}
		if len(status.Findings) == 0 {
			s.row("All is well.")
		}
		s.row()
		s.row("Backend", status.Upstream+", "+backendOf(status.Replicas[0], status.Now))
		s.row("Valkey", valkeyOf(status.Valkey))
		if status.Queue != nil {
			s.queue(status.Queue, status.Now)
		}
		s.row()
		s.row("REPLICA", "HOST", "STATE", "MODE", "UP", "SESSIONS", "VERSION", "BACKEND")
		for _, r := range status.Replicas {
			s.row(r.ID, r.Host, r.State, r.Mode, span(status.Now.Sub(r.StartedAt)), strconv.Itoa(r.Sessions), r.Version, backendOf(r, status.Now))
		}
	})
}

func (s *sheet) queue(q *admin.Queue, now time.Time) {
	s.row("Queued", lineOf(q))
	s.row("Fan-out", fanoutOf(q))
	s.row("Lists", fmt.Sprintf("%d stuck, %d failed, %d unknown, %d fanout", q.Lists["stuck"], q.Lists["failed"], q.Lists["unknown"], q.Lists["fanout"]))
	s.pauses(q.Paused)
	if len(q.Stuck) > 0 {
		s.row()
		s.posts("stuck", q.Stuck, now)
		s.row()
		s.row("To free a room: postern discard ID. To try again now: postern retry ID.")
	}
}

func (s *sheet) pauses(p admin.Pauses) {
	if p.All {
		s.row("Paused", "all rooms")
	}
	for _, room := range p.Rooms {
		s.row("Paused", "room "+room)
	}
}

func lineOf(q *admin.Queue) string {
	if q.Posts == 0 {
		return "nothing"
	}
	return fmt.Sprintf("%s in %s, %d in flight, the oldest for %s", admin.Count(q.Posts, "post"), admin.Count(q.Rooms, "room"), q.InFlight, seconds(q.AgeSeconds))
}

func fanoutOf(q *admin.Queue) string {
	if q.FanoutRooms == 0 {
		return "nothing"
	}
	return fmt.Sprintf("%s, the oldest for %s", admin.Count(q.FanoutRooms, "room"), seconds(q.FanoutAgeSeconds))
}

func backendOf(r admin.Replica, now time.Time) string {
	if r.BackendError != "" {
		return "down for " + span(now.Sub(r.BackendSince))
	}
	return "up"
}

func valkeyOf(v admin.Valkey) string {
	if len(v.Nodes) == 0 {
		return "down"
	}
	parts := []string{v.Version, v.Topology}
	for _, node := range v.Nodes {
		memory := humanize.IBytes(uint64(node.UsedMemory))
		if node.MaxMemory > 0 {
			memory += " of " + humanize.IBytes(uint64(node.MaxMemory))
		}
		parts = append(parts, memory+" with "+admin.Count(node.Replicas, "replica"))
	}
	return strings.Join(parts, ", ")
}

// Drain shows progress, and returns nil only once nothing is queued, in flight or awaiting fan-out.
// It outlasts a replica or a Valkey that is away for a while.
func (t *Terminal) Drain(ctx context.Context) error {
	left, said, saidAt := "Postern has not answered", "", time.Time{}
	for pause, heard := time.Duration(0), false; store.Sleep(ctx, pause); pause = pollEvery {
		status, err := Get[admin.Status](ctx, t.Client, "status", nil)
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
		if heard = true; left != said && time.Since(saidAt) >= progressEvery {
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
