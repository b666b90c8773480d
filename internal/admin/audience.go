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
