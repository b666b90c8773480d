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
	room, events := oneRoom(events)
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

// oneRoom returns the room whose members the events need, or "", and the events before the first that needs
// another's. The backend's replies may name another room than the line's, and a batch has one list.
func oneRoom(events []Event) (room string, _ []Event) {
	for i, e := range events {
		if len(e.To) > 0 {
			continue
		}
		if room != "" && e.Room != room {
			return room, events[:i]
		}
		room = e.Room
	}
	return room, events
}
