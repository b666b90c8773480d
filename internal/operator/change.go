package operator

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/postern/postern/internal/admin"
	"github.com/postern/postern/internal/store"
)

var (
	done    = map[admin.Action]string{admin.Retry: "Retried %s.", admin.Discard: "Discarded %s.", admin.MarkDelivered: "Marked %s as delivered."}
	wouldDo = map[admin.Action]string{admin.Retry: "Would retry %s.", admin.Discard: "Would discard %s.", admin.MarkDelivered: "Would mark %s as delivered."}
)

// Act retries, discards or marks some posts. It is an error if any had to be skipped.
func (t *Terminal) Act(ctx context.Context, action admin.Action, selection admin.Selection) error {
	outcome, err := post[admin.Outcome](ctx, t.Client, string(action), selection)
	if err != nil {
		return err
	}
	summary := done[action]
	if selection.DryRun {
		summary = wouldDo[action] + " Add --yes to go ahead."
	}
	err = t.show(outcome, func(s *sheet) {
		for _, excuse := range outcome.Excuses {
			s.row(excuse.ID, excuse.Why)
		}
		s.linef(summary, admin.Count(outcome.Done, "post"))
	})
	if err == nil && outcome.Skipped > 0 {
		return fmt.Errorf("skipped %s", admin.Count(outcome.Skipped, "post"))
	}
	return err
}

// Pause returns once nothing is in flight in the paused rooms, so that the backend can then be stopped.
func (t *Terminal) Pause(ctx context.Context, rooms admin.Rooms) error {
	pauses, err := post[admin.Pauses](ctx, t.Client, "pause", rooms)
	if err == nil && pauses.InFlight > 0 {
		_, _ = fmt.Fprintf(t.Progress, "Paused. Waiting for %s in flight.\n", admin.Count(pauses.InFlight, "attempt"))
	}
	for pause := time.Duration(0); err == nil && pauses.InFlight > 0; pause = pollEvery {
		if !store.Sleep(ctx, pause) {
			return fmt.Errorf("paused, but with %s still in flight", admin.Count(pauses.InFlight, "attempt"))
		}
		pauses, err = get[admin.Pauses](ctx, t.Client, "pause", map[string]string{"room": rooms.Room})
	}
	if err != nil {
		return err
	}
	return t.show(pauses, func(s *sheet) {
		s.pauses(pauses)
		s.row("Nothing is in flight there. Posts are accepted, and wait for `postern resume`.")
	})
}

// Resume undoes Pause, and shows what other pauses remain.
func (t *Terminal) Resume(ctx context.Context, rooms admin.Rooms) error {
	pauses, err := post[admin.Pauses](ctx, t.Client, "resume", rooms)
	if err != nil {
		return err
	}
	return t.show(pauses, func(s *sheet) {
		if !pauses.All && len(pauses.Rooms) == 0 {
			s.row("Nothing is paused.")
			return
		}
		s.row("Other pauses remain:")
		s.pauses(pauses)
	})
}

// Erase erases, or counts, all that is held on a user or a room.
func (t *Terminal) Erase(ctx context.Context, erasure admin.Erasure) error {
	n, err := post[admin.Erased](ctx, t.Client, "erase", erasure)
	if err != nil {
		return err
	}
	return t.show(n, func(s *sheet) {
		s.row("Queued posts", humanize.Comma(n.QueuedPosts))
		s.row("Ended posts", humanize.Comma(n.EndedPosts))
		s.row("Waiting fan-outs", humanize.Comma(n.Fanouts))
		s.row("Member lists", humanize.Comma(n.MemberLists))
		s.row("Inbox rows", humanize.Comma(n.Rows))
		s.row("Acknowledgements", humanize.Comma(n.Acknowledgements))
		s.row("Cached identities", humanize.Comma(n.Identities))
		s.row()
		if erasure.DryRun {
			s.row("Nothing was erased. Add --yes to erase all this for good; queued posts are then never sent.")
		} else {
			s.row(strings.TrimSpace("Erased. " + n.Warning))
		}
	})
}
