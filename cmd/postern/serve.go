package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/postern/postern/internal/server"
	"github.com/postern/postern/internal/telemetry"
)

type serveCommand struct{ configFlag }

func (c *serveCommand) Run(ctx context.Context) error {
	// The live heap is a few megabytes, so under load the collector would run dozens of times a second.
	// It counts this too, which is never touched and so takes no memory.
	defer runtime.KeepAlive(make([]byte, 24<<20))
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	cfg, err := c.load()
	if err != nil {
		return err
	}
	log := telemetry.NewLogger(os.Stderr, cfg.Log)
	s, err := server.New(cfg, log)
	if err != nil {
		return err
	}
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	for {
		select {
		case err := <-done:
			return err
		case <-hangups:
			c.reload(s, log)
		}
	}
}

func (c *serveCommand) reload(s *server.Server, log *slog.Logger) {
	cfg, err := c.load()
	if err == nil {
		err = s.Reload(cfg)
	}
	if err != nil {
		log.Error("not reloaded: the old configuration stays in force", "error", err)
		return
	}
	log.Info("reloaded", "mode", cfg.Mode)
}

type restoredCommand struct{ configFlag }

func (c *restoredCommand) Run(ctx context.Context) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	count, err := server.Restored(ctx, cfg, telemetry.NewLogger(os.Stderr, cfg.Log))
	if err == nil {
		fmt.Printf("%d queued posts are now unsure. Start Postern.\n", count)
	}
	return err
}
