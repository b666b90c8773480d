package inbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/postern/postern/internal/store"
)

var errOvertaken = errors.New("another replica has taken over this fan-out")

// plan is a batch of events, with the member list that was frozen for it.
type plan struct {
	events  []Event
	members []string // sorted
	listed  bool
}

// plan settles, once and for all, which events go together and who the members are. A repeat gets the same
// answer, whatever the backend says by then. It also returns how long to leave the room, from the call's start.
func (in *Inbox) plan(ctx context.Context, line string, events []Event) (p plan, rest time.Duration, err error) {
	// The backend's replies may name another room than the line's, and a batch has one list.
	room := ""
	for i, e := range events {
		if len(e.To) == 0 && room == "" {
			room = e.Room
		} else if len(e.To) == 0 && e.Room != room {
			events = events[:i]
			break
		}
	}
	var list []byte
	if room != "" {
		if list, rest, err = in.list(ctx, line, room, events); err != nil {
			return p, rest, err
		}
	}
	reply, err := in.store.Commit(store.ShardOf(line), freezeScript, []string{membersKey(line)},
		store.Itoa(events[0].Position), store.Itoa(events[len(events)-1].Position), room, store.Arg(list), store.Ms(in.memory()))
	if err != nil {
		return p, rest, err
	}
	frozen := store.Strings(reply)
	last := slices.IndexFunc(events, func(e Event) bool { return e.Position == store.Atoi(frozen[0]) })
	if last < 0 {
		return p, rest, errOvertaken
	}
	if frozen[1] != "yours" {
		list = []byte(frozen[1])
	}
	p = plan{events: events[:last+1], listed: len(list) > 0}
	if p.listed {
		err = store.Decode(list, &p.members)
	}
	return p, rest, err
}
