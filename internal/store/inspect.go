package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/postern/postern/config"
)

// Inspect makes the checks that Open would, but starts nothing, locks nothing and writes nothing.
// If Postern's own Valkey is not running, it checks only that it could be, and finds no Version.
func Inspect(ctx context.Context, cfg *config.Config) (h Health) {
	s := &Store{cfg: cfg}
	defer s.Close()
	if s.options, h.Err = clientOptions(cfg); h.Err != nil {
		return h
	}
	client, err := connect(s.options)
	own := cfg.Valkey.URL == ""
	switch {
	case err != nil && own:
		_, err = findServer()
		return Health{Err: errors.Join(err, writable(string(cfg.DataDir)))}
	case err != nil:
		return Health{Err: judge(err)}
	case own:
		h.Topology = "own"
	default:
		h.Topology = string(client.Mode())
	}
	s.client = client
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	if err = s.inspectNodes(ctx, &h, true); err == nil {
		err = s.readable(ctx)
	}
	h.Err = errors.Join(h.Err, err)
	return h
}

// readable returns nil if Valkey holds nothing of Postern's, or nothing that this build and its secrets cannot read.
func (s *Store) readable(ctx context.Context) error {
	meta, err := s.client.Do(ctx, s.client.B().Hgetall().Key(MetaKey).Build()).AsStrMap()
	if err != nil || len(meta) == 0 {
		return judge(err)
	}
	secrets, err := Secrets(s.cfg, false)
	if err != nil {
		return err
	}
	s.Vault = newVault(secrets)
	_, err = s.checkMeta(meta)
	return err
}

// writable returns nil if dir can be written to or, where it does not exist, made.
func writable(dir string) error {
	const writeAndSearch = 0o3
	switch err := syscall.Access(dir+"/.", writeAndSearch); {
	case errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir):
		return writable(filepath.Dir(dir))
	case err != nil:
		return fmt.Errorf("data_dir: %s: %w", dir, err)
	}
	return nil
}
