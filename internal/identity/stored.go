package identity

import (
	"context"
	"encoding/base64"

	"github.com/postern/postern/internal/store"
)

const keyPrefix = "identity:"

func key(hash string) string {
	return store.ShardOf(hash).Key(keyPrefix + base64.RawURLEncoding.EncodeToString([]byte(hash)))
}

// load returns the zero check if Valkey has none. A check is sealed so that nobody can make one by writing to Valkey.
func (v *Verifier) load(ctx context.Context, hash string) (c check, err error) {
	return v.read(ctx, key(hash))
}

func (v *Verifier) read(ctx context.Context, key string) (c check, err error) {
	reply, err := v.store.Do(ctx, "GET", key)
	if err != nil {
		return c, err
	}
	_ = v.store.OpenRecord([]byte(store.Strings(reply)[0]), key, &c)
	return c, nil
}

// save may fail: the cost is one more identity request.
func (v *Verifier) save(ctx context.Context, hash string, c check) {
	cfg := &v.cfg.Load().Identity
	sealed := v.store.SealRecord(c, key(hash))
	_, _ = v.store.Do(ctx, "SET", key(hash), store.Arg(sealed), "PX", store.Ms(max(cfg.Stale.Duration, cfg.TTL.Duration)))
}
