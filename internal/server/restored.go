package server

import (
	"context"
	"log/slog"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
)

// Restored makes every queued post unsure, and returns how many there are. It delivers nothing.
func Restored(ctx context.Context, cfg *config.Config, log *slog.Logger) (int, error) {
	parts, err := assemble(cfg, log)
	if err != nil {
		return 0, err
	}
	defer disassemble(parts)
	defer background(parts.Store.Run)()
	if err := awaitValkey(ctx, parts.Store); err != nil {
		return 0, err
	}
	return parts.Outbox.Distrust(ctx)
}

// awaitValkey gives Valkey a minute to load its files.
func awaitValkey(ctx context.Context, s *store.Store) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := s.Health().Err
		if err == nil || !store.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}
