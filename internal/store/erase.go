package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// visitsAtOnce bounds how much of Valkey's time a walk of the keyspace takes from posts.
const visitsAtOnce = 16

var deleteScript = NewScript("#!lua flags=allow-oom\nreturn redis.call('DEL', unpack(KEYS))")

// Delete removes keys of one shard, on Commit's terms.
func (s *Store) Delete(shard Shard, keys ...string) error {
	_, err := s.Commit(shard, deleteScript, keys)
	return err
}

// Each calls visit once, several at a time, for each key shard.Key(prefix+rest). It walks the whole keyspace.
func (s *Store) Each(ctx context.Context, prefix string, visit func(shard Shard, rest string) error) error {
	if err := s.Health().Err; err != nil { // Scan would leave out a primary that is down
		return err
	}
	group, walking := errgroup.WithContext(ctx)
	group.SetLimit(visitsAtOnce)
	seen := map[string]bool{}
	err := s.Scan(walking, KeyPattern(prefix), func(key string) error {
		for shard := range Shard(Shards) {
			if rest, found := strings.CutPrefix(key, shard.Key(prefix)); found && !seen[key] {
				seen[key] = true
				group.Go(func() error { return visit(shard, rest) })
			}
		}
		return nil
	})
	if failed := group.Wait(); failed != nil {
		return failed
	}
	return err
}

// EachShard calls visit for all the shards side by side, and strings together what they return.
func EachShard[T any](visit func(Shard) ([]T, error)) ([]T, error) {
	var found [Shards][]T
	var group errgroup.Group
	for shard := range Shard(Shards) {
		group.Go(func() (err error) {
			found[shard], err = visit(shard)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found[:]...), err
}

// Compact has each server that Postern talks to start rewriting its append-only file, which until then
// holds all that was deleted.
func (s *Store) Compact(ctx context.Context) error {
	client, err := s.connection()
	if err != nil {
		return err
	}
	for _, node := range client.Nodes() {
		err = errors.Join(err, node.Do(ctx, node.B().Bgrewriteaof().Build()).Error())
	}
	return err
}
