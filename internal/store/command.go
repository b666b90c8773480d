package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// Eval runs a script that reads, or that writes what a failover may lose. See Commit for the rest.
func (s *Store) Eval(ctx context.Context, script *Script, keys []string, args ...string) (Reply, error) {
	return s.do(ctx, func(ctx context.Context, client valkey.Client, full bool) (Reply, error) {
		r := script.once(full, keys, args)
		return r.only(client.Do(ctx, r.command(client.B())))
	})
}

// Do runs one command on one key, on the same terms as Eval. A nil reply is no error.
func (s *Store) Do(ctx context.Context, command, key string, args ...string) (Reply, error) {
	return s.do(ctx, func(ctx context.Context, client valkey.Client, _ bool) (Reply, error) {
		return client.Do(ctx, client.B().Arbitrary(command).Keys(key).Args(args...).Build()).ToMessage()
	})
}

func (s *Store) do(ctx context.Context, ask func(ctx context.Context, client valkey.Client, full bool) (Reply, error)) (Reply, error) {
	client, err := s.connection()
	if err != nil {
		return Reply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return persist(ctx, func(full bool) (Reply, error) { return ask(ctx, client, full) })
}

// persist repeats a call for a while if Valkey says that it did not run it, but soon could.
func persist(ctx context.Context, call func(full bool) (Reply, error)) (Reply, error) {
	const tries, pause = 60, 50 * time.Millisecond
	full := false
	for try := 1; ; try++ {
		reply, err := call(full)
		if err == nil || valkey.IsValkeyNil(err) {
			return reply, nil
		}
		refusal, refused := errors.AsType[*valkey.ValkeyError](err)
		if refused && refusal.IsNoScript() && !full {
			full = true
			continue
		}
		if refused {
			switch code, _, _ := strings.Cut(refusal.Error(), " "); code {
			case "OOM":
				return reply, ErrFull
			case "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "READONLY":
				if try < tries && Sleep(ctx, pause) {
					continue
				}
			}
		}
		return reply, fmt.Errorf("valkey: %w", err)
	}
}
