package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/outbox"
)

// Story is all that is known of a post.
type Story struct {
	Now      time.Time `json:"now"`
	Post     Post      `json:"post"`
	TraceID  string    `json:"trace_id,omitempty"`
	TraceURL string    `json:"trace_url,omitempty"`
	Stages   []Stage   `json:"stages"`
	// Obstacles are what it waits for besides its own attempts, and Head the post at the front of its room, if that is another.
	Obstacles []string `json:"obstacles"`
	Head      *Post    `json:"head,omitempty"`
	Audience  Audience `json:"audience"`
}

// Stage is one span of a post's life.
type Stage struct {
	Name   string    `json:"name"` // accept, queue, forward, end or fanout
	Start  time.Time `json:"start"`
	End    time.Time `json:"end,omitzero"` // absent while it lasts
	Detail string    `json:"detail"`
	// Outcome is an attempt's, or the state that the post ended in.
	Outcome string `json:"outcome,omitempty"`
}

func (a *Admin) explain(c echo.Context) (Story, error) {
	ctx := c.Request().Context()
	limit, err := pageSize(c)
	if err != nil {
		return Story{}, err
	}
	p, err := a.Outbox.Get(ctx, c.Param("id"))
	if err != nil {
		return Story{}, err
	}
	views, err := a.views(ctx, p)
	if err != nil {
		return Story{}, err
	}
	s := Story{Now: time.Now().UTC(), Post: views[0], TraceID: p.Trace.TraceID(), Stages: stagesOf(p), Obstacles: []string{}, Audience: Audience{Members: []Member{}}}
	if s.TraceID != "" {
		s.TraceURL = strings.ReplaceAll(a.Config.Load().Admin.TraceURL, "{trace_id}", s.TraceID)
	}
	if p.State.Ended() {
		err = a.explainFanout(ctx, &s, p, audienceQuery{c.QueryParam("member"), c.QueryParam("after"), limit})
	} else {
		err = a.explainWait(ctx, &s, p)
	}
	return s, err
}

// stagesOf tells a post's story up to its end, from the attempts that its record keeps.
func stagesOf(p *outbox.Post) []Stage {
	at := p.Accepted.Time()
	stages := []Stage{{Name: "accept", Start: at, End: at, Detail: "Stored, on route " + p.Route}}
	wait, untold := "In line", p.Attempts
	for _, attempt := range p.History {
		if attempt.Status != outbox.StatusNoConnection && attempt.Status != outbox.StatusRestored && attempt.Status != outbox.StatusUnreadable {
			untold--
		}
	}
	if untold > 0 {
		wait += ", with " + Count(untold, "earlier attempt") + " no longer on record"
	}
	for _, attempt := range p.History {
		start := attempt.At.Time()
		if start.After(at) {
			stages = append(stages, Stage{Name: "queue", Start: at, End: start, Detail: wait})
		}
		at, wait = start.Add(time.Duration(attempt.TookMS)*time.Millisecond), "Waiting to try again"
		stages = append(stages, Stage{"forward", start, at, verdicts[attempt.Outcome] + ": " + resultOf(attempt), string(attempt.Outcome)})
	}
	if p.Status() == outbox.Sending {
		wait += ", and now being sent"
	}
	// An end that follows its attempt at once needs no stage between them.
	if end := timeOf(p.Ended); end.IsZero() || len(p.History) == 0 || end.Sub(at) > 100*time.Millisecond {
		stages = append(stages, Stage{Name: "queue", Start: at, End: end, Detail: wait})
	}
	if p.State.Ended() {
		stages = append(stages, Stage{"end", p.Ended.Time(), p.Ended.Time(), "Ended as " + string(p.State), string(p.State)})
	}
	return stages
}

var verdicts = map[backend.Outcome]string{backend.Delivered: "Delivered", backend.NotTaken: "Not taken", backend.Refused: "Refused", backend.Unsure: "Unsure"}

func (a *Admin) explainWait(ctx context.Context, s *Story, p *outbox.Post) error {
	pauses, err := a.pauses(ctx)
	if err != nil {
		return err
	}
	ahead, head, err := a.Outbox.Ahead(ctx, p)
	if head != nil {
		s.Head = new(viewOf(head))
	}
	note := func(applies bool, obstacle string) {
		if applies {
			s.Obstacles = append(s.Obstacles, obstacle)
		}
	}
	note(a.Backend.Status().Down != nil, "The backend is down.")
	note(pauses.All || pauses.Partly, "All rooms are paused.")
	note(slices.Contains(pauses.Rooms, p.Room), "Its room is paused.")
	note(ahead > 0, "It is behind "+Count(ahead, "post")+" in its room.")
	return err
}
