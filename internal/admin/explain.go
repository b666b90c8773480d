package admin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/outbox"
)

// maxFound is how many of a user's latest posts find returns.
const maxFound = 20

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

// Audience is one page of those who are to hear of a post's end: the room's last known members, or, if it ended
// badly, its sender alone.
type Audience struct {
	Total   int      `json:"total"`
	Members []Member `json:"members"`
	Next    string   `json:"next,omitempty"`
}

// Member is how far a post has got with one user.
type Member struct {
	User string `json:"user"`
	// RowAt is absent if they have no row: they joined later, or it has been trimmed or erased.
	RowAt time.Time `json:"row_at,omitzero"`
	// Acknowledged are their devices that have acknowledged the row, and Behind those that have not yet.
	Acknowledged []string `json:"acknowledged,omitempty"`
	Behind       []string `json:"behind,omitempty"`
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
		err = a.explainFanout(ctx, &s, p, c.QueryParam("member"), c.QueryParam("after"), limit)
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

var kinds = map[outbox.State]inbox.Kind{outbox.Delivered: inbox.Message, outbox.Failed: inbox.Failed, outbox.Unknown: inbox.Unknown}

func (a *Admin) explainFanout(ctx context.Context, s *Story, p *outbox.Post, member, after string, limit int) error {
	if cfg := a.Config.Load(); !cfg.Identity.Named() || cfg.Recipients == nil && p.State == outbox.Delivered {
		return nil
	}
	stage := Stage{Name: "fanout", Start: p.Ended.Time(), End: p.Ended.Time()}
	defer func() { s.Stages = append(s.Stages, stage) }()
	if len(p.Unlisted) > 0 {
		stage.Detail, stage.Outcome = "The members could not be listed", string(outbox.Failed)
		return nil
	}
	if waiting, err := a.Outbox.Announcing(ctx, p); err != nil || waiting {
		stage.Detail, stage.End = "Its rows are not all written yet", time.Time{}
		return err
	}
	users := []string{p.Sender}
	if stage.Detail = "Its sender was given a row"; p.State == outbox.Delivered {
		roster, err := a.Inbox.Roster(ctx, p.Room)
		if err != nil {
			return err
		}
		if stage.Detail = "Each member was given a row"; len(roster) > 0 {
			users = roster
		}
	}
	s.Audience.Total = len(users)
	start, found := slices.BinarySearch(users, after)
	if found {
		start++
	}
	if users = users[start:]; member != "" {
		users = []string{member}
	} else if len(users) > limit {
		users, s.Audience.Next = users[:limit], users[limit-1]
	}
	reach, err := a.Inbox.Reach(ctx, inbox.Event{Kind: kinds[p.State], Room: p.Room, EventID: p.EventID, Sender: p.Sender, At: p.Ended}, users)
	seen := false
	for _, r := range reach {
		m := Member{User: r.User, Acknowledged: r.Acked, Behind: r.Behind}
		if r.Row.AtRow() {
			if m.RowAt, seen = r.Row.Time(), true; m.RowAt.After(stage.End) {
				stage.End = m.RowAt
			}
		}
		s.Audience.Members = append(s.Audience.Members, m)
	}
	if !seen {
		stage.Detail = "Over, but none of the users below has a row"
	}
	return err
}

// find looks for a user's posts to a room. An id is a hash of the device and the route too, which the operator
// seldom knows, so it also goes through the room's line and the user's own rows.
func (a *Admin) find(c echo.Context) (Page, error) {
	ctx, user, room, key := c.Request().Context(), c.QueryParam("user"), c.QueryParam("room"), c.QueryParam("key")
	if user == "" || room == "" {
		return Page{}, invalid("give a user and a room")
	}
	sent, err := a.Inbox.Sent(ctx, user, room)
	if err != nil {
		return Page{}, err
	}
	var ids []string // oldest first
	consider := func(id, itsKey string) {
		if key == "" || itsKey == key {
			ids = append(ids, id)
		}
	}
	for _, row := range sent {
		consider(row.ID, row.Key)
	}
	err = a.Outbox.Each(ctx, outbox.Filter{List: outbox.InLine, Room: room, Sender: user}, func(p *outbox.Post) { consider(p.ID, p.Key) })
	for _, route := range a.Config.Load().Routes {
		if key != "" {
			ids = append(ids, outbox.ID(user, c.QueryParam("device"), route.Name, room, key))
		}
	}
	var posts []*outbox.Post
	for _, id := range slices.Backward(ids) {
		if err != nil || len(posts) == maxFound {
			break
		}
		if slices.ContainsFunc(posts, func(p *outbox.Post) bool { return p.ID == id }) {
			continue
		}
		if p, failed := a.Outbox.Get(ctx, id); failed == nil {
			posts = append(posts, p)
		} else if !errors.Is(failed, outbox.ErrNotFound) {
			err = failed
		}
	}
	if err != nil {
		return Page{}, err
	}
	views, err := a.views(ctx, posts...)
	return Page{Posts: views}, err
}
