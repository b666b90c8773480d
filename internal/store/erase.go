package store

import (
	"context"
	"errors"
)

var deleteScript = NewScript("#!lua flags=allow-oom\nreturn redis.call('DEL', unpack(KEYS))")

// Delete removes keys of one shard, on Commit's terms.
func (s *Store) Delete(shard Shard, keys ...string) error {
	_, err := s.Commit(shard, deleteScript, keys)
	return err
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
