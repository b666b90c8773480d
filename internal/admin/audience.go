package admin

import (
	"context"
	"slices"
	"time"

	"github.com/postern/postern/inbox"
	"github.com/postern/postern/outbox"
)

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

var kinds = map[outbox.State]inbox.Kind{outbox.Delivered: inbox.Message, outbox.Failed: inbox.Failed, outbox.Unknown: inbox.Unknown}

// audienceQuery chooses part of an Audience: one member, or else up to limit of those after a name.
type audienceQuery struct {
	member, after string
	limit         int
}

// explainFanout adds the last stage of a post that has ended, and its audience.
func (a *Admin) explainFanout(ctx context.Context, s *Story, p *outbox.Post, q audienceQuery) (err error) {
	if cfg := a.Config.Load(); !cfg.Identity.Named() || cfg.Recipients == nil && p.State == outbox.Delivered {
		return nil
	}
	s.Stages = append(s.Stages, Stage{Name: "fanout", Start: p.Ended.Time(), End: p.Ended.Time()})
	stage := &s.Stages[len(s.Stages)-1]
	if len(p.Unlisted) > 0 {
		stage.Detail, stage.Outcome = "The members could not be listed", string(outbox.Failed)
		return nil
	}
	if waiting, err := a.Outbox.Announcing(ctx, p); err != nil || waiting {
		stage.Detail, stage.End = "Its rows are not all written yet", time.Time{}
		return err
	}
	if s.Audience, err = a.audience(ctx, p, q); err != nil {
		return err
	}
	var lastRow time.Time
	for _, m := range s.Audience.Members {
		if m.RowAt.After(lastRow) {
			lastRow = m.RowAt
		}
	}
	if lastRow.After(stage.End) {
		stage.End = lastRow
	}
	switch {
	case lastRow.IsZero():
		stage.Detail = "Over, but none of the users below has a row"
	case p.State == outbox.Delivered:
		stage.Detail = "Each member was given a row"
	default:
		stage.Detail = "Its sender was given a row"
	}
	return nil
}

func (a *Admin) audience(ctx context.Context, p *outbox.Post, q audienceQuery) (Audience, error) {
	users := []string{p.Sender}
	if p.State == outbox.Delivered {
		roster, err := a.Inbox.Roster(ctx, p.Room)
		if err != nil {
			return Audience{}, err
		}
		if len(roster) > 0 {
			users = roster
		}
	}
	audience := Audience{Total: len(users), Members: []Member{}}
	users, audience.Next = q.page(users)
	reach, err := a.Inbox.Reach(ctx, inbox.Event{Kind: kinds[p.State], Room: p.Room, EventID: p.EventID, Sender: p.Sender, At: p.Ended}, users)
	for _, r := range reach {
		m := Member{User: r.User, Acknowledged: r.Acked, Behind: r.Behind}
		if r.Row.AtRow() {
			m.RowAt = r.Row.Time()
		}
		audience.Members = append(audience.Members, m)
	}
	return audience, err
}

// page returns the query's part of some sorted users, and where the next page starts, or "".
func (q audienceQuery) page(users []string) (some []string, next string) {
	if q.member != "" {
		return []string{q.member}, ""
	}
	start, found := slices.BinarySearch(users, q.after)
	if found {
		start++
	}
	if end := start + q.limit; end < len(users) {
		return users[start:end], users[end-1]
	}
	return users[start:], ""
}
