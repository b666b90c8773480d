package identity

import (
	"context"
	"encoding/base64"
	"sync/atomic"

	"github.com/postern/postern/internal/store"
)

// Erase makes Valkey and every replica forget which credentials are a user's, and returns how many were known.
// A dry run only counts them.
func (v *Verifier) Erase(ctx context.Context, user string, dryRun bool) (int64, error) {
	var count atomic.Int64
	err := v.store.Each(ctx, keyPrefix, func(shard store.Shard, name string) error {
		hash, _ := base64.RawURLEncoding.DecodeString(name) // key wrote it
		known, err := v.load(ctx, string(hash))
		if err != nil || known.User != user {
			return err
		}
		count.Add(1)
		if dryRun {
			return nil
		}
		if err := v.store.Delete(shard, key(string(hash))); err != nil {
			return err
		}
		v.drop(string(hash))
		_, err = v.store.Send(ctx, store.Everyone, store.TopicForget, hash)
		return err
	})
	return count.Load(), err
}
