package outbox

import (
	"context"
	"slices"

	"github.com/postern/postern/internal/store"
)

var (
	pauseScript    = store.LoadScript(lua, "pause")
	resumeScript   = store.LoadScript(lua, "resume")
	inFlightScript = store.LoadScript(lua, "in_flight")
)

// AllRooms stands for every room in Pause, Resume and InFlight. A pause of all rooms and a pause of one
// are separate: each is undone by its own Resume.
const AllRooms = ""

// Pause stops every replica from starting an attempt in a room. Posts are still accepted, and still expire.
func (o *Outbox) Pause(room string) error { return o.setPause(pauseScript, room) }

// Resume undoes Pause.
func (o *Outbox) Resume(room string) error { return o.setPause(resumeScript, room) }

func (o *Outbox) setPause(script *store.Script, room string) error {
	_, err := eachShardOf(room, func(shard store.Shard) ([]string, error) {
		defer o.posts.wake(shard)
		_, err := o.store.Commit(shard, script, []string{shard.Key(keyState), shard.Key(keyPaused), shard.Key(postLine.due)}, room)
		return nil, err
	})
	return err
}

// eachShardOf is store.EachShard for only the shards that can hold a room, or AllRooms.
func eachShardOf[T any](room string, visit func(store.Shard) ([]T, error)) ([]T, error) {
	if room == AllRooms {
		return store.EachShard(visit)
	}
	return visit(store.ShardOf(room))
}

// Paused returns the rooms that are paused one by one, sorted, and how many shards are paused whole.
// That is none or store.Shards, unless a Pause or Resume of all rooms failed midway.
func (o *Outbox) Paused(ctx context.Context) (rooms []string, shards int, err error) {
	names, err := store.EachShard(func(shard store.Shard) ([]string, error) {
		reply, err := o.store.Do(ctx, "SMEMBERS", shard.Key(keyPaused))
		return store.Strings(reply), err
	})
	if err != nil {
		return nil, 0, err
	}
	slices.Sort(names)
	for _, name := range names {
		if name == AllRooms {
			shards++
		} else {
			rooms = append(rooms, name)
		}
	}
	return rooms, shards, nil
}

// InFlight counts the attempts that may be under way in a room.
func (o *Outbox) InFlight(ctx context.Context, room string) (int, error) {
	held, err := eachShardOf(room, func(shard store.Shard) ([]string, error) {
		reply, err := o.store.Eval(ctx, inFlightScript, []string{shard.Key(keyState), shard.Key(postLine.due)})
		return slices.DeleteFunc(store.Strings(reply), func(other string) bool { return room != AllRooms && other != room }), err
	})
	return len(held), err
}
