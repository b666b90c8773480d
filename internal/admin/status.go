package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/labstack/echo/v4"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/config"
	"github.com/postern/postern/outbox"
)

const (
	// stuckShown is how many stuck posts a Status names.
	stuckShown = 10
	// nearlyFull is the share of Valkey's maxmemory that earns a finding.
	nearlyFull = 0.8
)

// Status is the state of the whole deployment.
type Status struct {
	Now time.Time `json:"now"`
	// Findings are what an operator should know, worst first. With none, all is well.
	Findings []Finding `json:"findings"`
	Upstream string    `json:"upstream"`
	Valkey   Valkey    `json:"valkey"`
	// Replicas starts with the one that answered.
	Replicas []Replica `json:"replicas"`
	// Queue is absent if Valkey cannot be read.
	Queue *Queue `json:"queue,omitempty"`
}

// Finding is one thing that is wrong, or unusual.
type Finding struct {
	Severity string `json:"severity"` // error or warning
	Text     string `json:"text"`
	// List is the one on which to see more, if any.
	List string `json:"list,omitempty"`
}

// Valkey is the store, as the replica that answered sees it.
type Valkey struct {
	Error    string `json:"error,omitempty"`
	Topology string `json:"topology,omitempty"`
	Version  string `json:"version,omitempty"`
	Nodes    []Node `json:"primaries"`
}

// Node is one of Valkey's primaries.
type Node struct {
	Address    string `json:"address"`
	UsedMemory int64  `json:"used_memory"`
	MaxMemory  int64  `json:"max_memory"`
	Replicas   int    `json:"replicas"`
}

// Queue is the work that Valkey holds.
type Queue struct {
	Posts            int64   `json:"posts"` // in line, those in flight too
	Rooms            int64   `json:"rooms"`
	InFlight         int     `json:"in_flight"`
	AgeSeconds       float64 `json:"age_seconds"` // of the oldest
	FanoutRooms      int64   `json:"fanout_rooms"`
	FanoutAgeSeconds float64 `json:"fanout_age_seconds"`
	// Lists has the length of each list.
	Lists  map[string]int64 `json:"lists"`
	Stuck  []Post           `json:"stuck"` // those that have been so longest
	Paused Pauses           `json:"paused"`
}

func (a *Admin) status(c echo.Context) (Status, error) {
	ctx, health := c.Request().Context(), a.Store.Health()
	s := Status{
		Now: time.Now().UTC(), Replicas: []Replica{a.self()},
		Valkey: Valkey{Error: text(health.Err), Topology: health.Topology, Version: health.Version, Nodes: []Node{}},
	}
	upstream := a.Config.Load().Upstream.URL
	s.Upstream = upstream.Scheme + "://" + upstream.Host + upstream.Path
	for _, node := range health.Nodes {
		s.Valkey.Nodes = append(s.Valkey.Nodes, Node(node))
	}
	if len(health.Nodes) > 0 { // one that takes no writes may still be read
		var others []Replica
		queue, err := a.queue(ctx)
		if err == nil {
			others, err = a.others(ctx)
		}
		if err == nil {
			s.Queue, s.Replicas = queue, append(s.Replicas, others...)
		} else if health.Err == nil {
			s.Valkey.Error = err.Error()
		}
	}
	s.diagnose()
	return s, nil
}

func (a *Admin) queue(ctx context.Context) (*Queue, error) {
	q := &Queue{Lists: map[string]int64{}}
	var group errgroup.Group
	group.Go(func() error {
		stats, err := a.Outbox.Stats(ctx)
		q.Posts, q.Rooms, q.AgeSeconds = stats.Posts, stats.Rooms, stats.Oldest.Seconds()
		q.FanoutRooms, q.FanoutAgeSeconds = stats.FanoutRooms, stats.FanoutOldest.Seconds()
		stats.Troubles[outbox.InLine] = stats.Posts
		for kind, count := range stats.Troubles {
			q.Lists[listNames[kind]] = count
		}
		return err
	})
	group.Go(func() (err error) {
		q.InFlight, err = a.Outbox.InFlight(ctx, outbox.AllRooms)
		return err
	})
	group.Go(func() (err error) {
		q.Paused, err = a.pauses(ctx)
		return err
	})
	group.Go(func() error {
		stuck, err := a.page(ctx, outbox.Filter{List: outbox.TroubleStuck}, "", stuckShown)
		q.Stuck = stuck.Posts
		return err
	})
	return q, group.Wait()
}

func (s *Status) diagnose() {
	s.Findings = []Finding{}
	note := func(applies bool, severity, list, format string, args ...any) {
		if applies {
			s.Findings = append(s.Findings, Finding{severity, fmt.Sprintf(format, args...), list})
		}
	}
	var down []string // each one's error
	live, direct := 0, 0
	for _, r := range s.Replicas {
		if r.State == Silent {
			continue
		}
		live++
		if r.BackendError != "" {
			down = append(down, r.BackendError)
		}
		if r.Mode != config.ModeQueue {
			direct++
		}
	}
	note(s.Valkey.Error != "", "error", "", "Valkey is not usable, so posts are refused: %s.", s.Valkey.Error)
	if len(down) == live {
		note(true, "error", "", "The backend is down, so posts wait in line: %s.", down[0])
	} else if len(down) > 0 {
		note(true, "error", "", "The backend is down for %d of %d replicas: %s.", len(down), live, down[0])
	}
	if q := s.Queue; q != nil {
		note(q.Lists["stuck"] > 0, "error", "stuck", "%s cannot get through, so the posts behind must wait.", Count(q.Lists["stuck"], "post"))
		note(q.Paused.Partly, "error", "", "A pause or resumption of all rooms failed midway: repeat it.")
		note(q.Paused.All, "warning", "", "All rooms are paused: posts are accepted, and wait.")
		note(len(q.Paused.Rooms) > 0, "warning", "", "Paused one by one: %s.", Count(len(q.Paused.Rooms), "room"))
		note(q.Lists["unknown"] > 0, "warning", "unknown", "%s may or may not have been stored.", Count(q.Lists["unknown"], "post"))
		note(q.Lists["fanout"] > 0, "warning", "fanout", "%s made no inbox rows.", Count(q.Lists["fanout"], "delivered post"))
		note(q.FanoutAgeSeconds > time.Minute.Seconds(), "warning", "", "A fan-out has waited for over a minute. The log says why.")
	}
	for _, node := range s.Valkey.Nodes {
		share := float64(node.UsedMemory) / float64(node.MaxMemory)
		note(node.MaxMemory > 0 && share > nearlyFull, "warning", "", "Valkey at %s is %.0f%% full. At 100%%, posts are refused.", node.Address, 100*share)
	}
	silent := len(s.Replicas) - live
	note(silent > 0, "warning", "", "%s stopped reporting without shutting down.", Count(silent, "replica"))
	note(direct > 0, "warning", "", "New posts go direct through %s in bypass or shadow mode.", Count(direct, "replica"))
}

// Count writes a number of things, as in "1 room" or "12,000 rooms".
func Count[N int | int64](n N, thing string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), thing, "")
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
