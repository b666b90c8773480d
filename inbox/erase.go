package inbox

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/postern/postern/internal/store"
)

var (
	eraseScript     = store.LoadScript(lua, "erase", "rows")
	eraseUserScript = store.LoadScript(lua, "erase_user")
	relistScript    = store.LoadScript(lua, "relist")
)

// erasedAtOnce is the most rows that one script blanks.
const erasedAtOnce = 256

// Erasure names what is to be erased: all that is held on a user, or on a room. One of the two is "".
type Erasure struct {
	User, Room string
	// DryRun means that it is only counted.
	DryRun bool
}

// Covers reports whether a sender's post to a room, and all that tells of it, is to be erased.
func (x Erasure) Covers(room, sender string) bool {
	return x.Room != "" && room == x.Room || x.User != "" && sender == x.User
}

// EraseRows deletes a user's own inbox, acknowledgements and push state, and blanks the rows in any other inbox
// that the erasure covers. It returns how many rows there were, and how many devices had acknowledged any.
func (in *Inbox) EraseRows(ctx context.Context, x Erasure) (rows, devices int64, err error) {
	var count atomic.Int64
	err = in.store.Each(ctx, prefixRows, func(_ store.Shard, user string) error {
		if user == x.User {
			return in.eachRow(ctx, user, "", func(Row) { count.Add(1) })
		}
		n, err := in.blankRows(ctx, x, user)
		count.Add(int64(n))
		return err
	})
	if err != nil || x.User == "" {
		return count.Load(), 0, err
	}
	shard := store.ShardOf(x.User)
	acks, err := in.store.Do(ctx, "HLEN", acksKey(shard, x.User))
	if err == nil && !x.DryRun {
		_, err = in.store.Commit(shard, eraseUserScript, []string{scheduleKey(shard), rowsKey(shard, x.User), acksKey(shard, x.User), pushKey(shard, x.User)}, x.User)
	}
	return count.Load(), store.Int(acks), err
}

// blankRows blanks the rows of one inbox that an erasure covers, and returns how many there are.
func (in *Inbox) blankRows(ctx context.Context, x Erasure, user string) (int, error) {
	var stamps []string
	err := in.eachRow(ctx, user, cmp.Or(x.User, x.Room), func(row Row) {
		if x.Covers(row.Room, row.Sender) {
			stamps = append(stamps, store.Itoa(int64(row.Cursor.stamp)))
		}
	})
	if err != nil || x.DryRun {
		return len(stamps), err
	}
	shard := store.ShardOf(user)
	for some := range slices.Chunk(stamps, erasedAtOnce) {
		if _, err := in.store.Commit(shard, eraseScript, []string{rowsKey(shard, user)}, append([]string{erased}, some...)...); err != nil {
			return len(stamps), err
		}
	}
	return len(stamps), nil
}

// eachRow visits a user's rows, however old. To save decoding them all, it skips those in which text does not occur.
func (in *Inbox) eachRow(ctx context.Context, user, text string, visit func(Row)) error {
	reply, err := in.store.Do(ctx, "LRANGE", rowsKey(store.ShardOf(user), user), "0", "-1")
	if err != nil {
		return err
	}
	for _, item := range store.Strings(reply) {
		if blank(item) || !strings.Contains(item, text) {
			continue
		}
		row, err := decodeRow(item)
		if err != nil {
			return err
		}
		visit(row)
	}
	return nil
}

// Lists returns the rooms whose stored member lists an erasure must change.
func (in *Inbox) Lists(ctx context.Context, x Erasure) (rooms []string, err error) {
	if x.Room != "" {
		known, err := in.store.Do(ctx, "EXISTS", membersKey(x.Room))
		if store.Int(known) == 0 {
			return nil, err
		}
		return []string{x.Room}, nil
	}
	var mu sync.Mutex
	err = in.store.Each(ctx, prefixMembers, func(_ store.Shard, room string) error {
		members, err := in.storedList(ctx, room)
		if slices.Contains(members, x.User) {
			mu.Lock()
			defer mu.Unlock()
			rooms = append(rooms, room)
		}
		return err
	})
	return rooms, err
}

// Begun reports whether the event at a position is in a batch whose rows may be partly written.
// Until such a batch is done, neither its events nor its member list may change.
func (in *Inbox) Begun(ctx context.Context, room string, position int64) (bool, error) {
	through, err := in.store.Do(ctx, "HGET", membersKey(room), "through")
	return position <= store.Int(through), err
}

// EraseList takes a user off a room's member list, or deletes an erased room's list and watermarks.
// The caller must hold the room's fan-out, with no batch begun.
func (in *Inbox) EraseList(ctx context.Context, x Erasure, room string) error {
	defer in.rosters.Delete(room)
	if room == x.Room {
		if _, err := store.EachShard(func(shard store.Shard) ([]struct{}, error) {
			return nil, in.store.Delete(shard, markKey(shard, room))
		}); err != nil {
			return err
		}
		return in.store.Delete(store.ShardOf(room), membersKey(room))
	}
	members, err := in.storedList(ctx, room)
	if i := slices.Index(members, x.User); i >= 0 {
		_, err = in.store.Commit(store.ShardOf(room), relistScript, []string{membersKey(room)}, store.Arg(store.Encode(slices.Delete(members, i, i+1))))
	}
	return err
}
