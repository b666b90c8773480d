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
	for wait := 0; parts.Store.Health().Err != nil; wait++ {
		if wait == 600 || !store.Sleep(ctx, 100*time.Millisecond) {
			return 0, parts.Store.Health().Err
		}
	}
	return parts.Outbox.Distrust(ctx)
}
