package operator

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/postern/postern/internal/admin"
)

// Status shows the whole deployment.
func (t *Terminal) Status(ctx context.Context) error {
	status, err := get[admin.Status](ctx, t.Client, "status", nil)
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
