package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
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
		err = errors.Join(err, rewrite(ctx, node))
	}
	return err
}

// rewrite waits for the end of any rewrite that is under way, since that began before the deletion.
func rewrite(ctx context.Context, node valkey.Client) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := node.Do(ctx, node.B().Bgrewriteaof().Build()).Error()
		if err == nil || !strings.Contains(err.Error(), "already in progress") || !Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}
