package inbox

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/store"
)

var findScript = store.LoadScript(lua, "find", "rows")

// Reach is how far an event has got with one user.
type Reach struct {
	User string
	// Row is zero if the user has no row for it: they were no member then, or it has been trimmed or erased.
	Row Cursor
	// Acked are the user's devices that have acknowledged the row, and Behind those that have only acknowledged earlier ones.
	Acked, Behind []string
}

// Reach finds an event's row in each user's inbox, and compares it with their acknowledgements.
// It reads the event's Kind, Room, EventID, Sender and At.
func (in *Inbox) Reach(ctx context.Context, e Event, users []string) ([]Reach, error) {
	// Rows name the room as the backend's reply did, which may not be as the post did.
	alias, err := in.store.Do(ctx, "HGET", membersKey(e.Room), "room")
	if err != nil {
		return nil, err
	}
	args := []string{store.Itoa(e.At.Add(-time.Second) * 1000), e.row()}
	if room := store.Strings(alias)[0]; room != "" && room != e.Room {
		e.Room = room
		args = append(args, e.row())
	}
	found := make([]Reach, len(users))
	var group errgroup.Group
	group.SetLimit(8) // a user with no row costs a walk of their inbox
	for i, user := range users {
		group.Go(func() error {
			shard := store.ShardOf(user)
			reply, err := in.store.Eval(ctx, findScript, []string{rowsKey(shard, user), acksKey(shard, user)}, args...)
			found[i] = reachOf(user, store.Strings(reply))
			return err
		})
	}
	return found, group.Wait()
}

func reachOf(user string, reply []string) Reach {
	r := Reach{User: user}
	if reply[0] == "" {
		return r
	}
	r.Row = cursorOf(reply[0])
	for ack := range slices.Chunk(reply[1:], 2) {
		if at, _ := ParseCursor(ack[1]); at.stamp >= r.Row.stamp {
			r.Acked = append(r.Acked, ack[0])
		} else {
			r.Behind = append(r.Behind, ack[0])
		}
	}
	slices.Sort(r.Acked)
	slices.Sort(r.Behind)
	return r
}

// Sent returns the rows that tell of a user's own posts to a room, oldest first.
func (in *Inbox) Sent(ctx context.Context, user, room string) (sent []Row, err error) {
	err = in.eachRow(ctx, user, room, func(row Row) {
		if row.ID != "" && row.Room == room {
			sent = append(sent, row)
		}
	})
	return sent, err
}
