package store

import (
	"context"
	"strings"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"
)

// visitsAtOnce bounds how much of Valkey's time a walk of the keyspace takes from posts.
const visitsAtOnce = 16

// Each calls visit once, several at a time, for each key shard.Key(prefix+rest). It walks the whole keyspace.
func (s *Store) Each(ctx context.Context, prefix string, visit func(shard Shard, rest string) error) error {
	if err := s.Health().Err; err != nil { // scan would leave out a primary that is down
		return err
	}
	group, walking := errgroup.WithContext(ctx)
	group.SetLimit(visitsAtOnce)
	seen := map[string]bool{}
	err := s.scan(walking, KeyPattern(prefix), func(key string) error {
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

// scan calls visit with each key that matches pattern, perhaps more than once.
func (s *Store) scan(ctx context.Context, pattern string, visit func(key string) error) error {
	client, err := s.connection()
	if err != nil {
		return err
	}
	for _, node := range s.Health().primaries(client) {
		scanner := valkey.NewScanner(func(cursor uint64) (valkey.ScanEntry, error) {
			return node.Do(ctx, node.B().Scan().Cursor(cursor).Match(pattern).Count(1000).Build()).AsScanEntry()
		})
		for key := range scanner.Iter() {
			if err := visit(key); err != nil {
				return err
			}
		}
		if err := scanner.Err(); err != nil {
			return err
		}
	}
	return nil
}
