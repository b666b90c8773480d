package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/postern/postern/internal/demo"
)

type demoCommand struct {
	Listen      string `default:"127.0.0.1:8080" placeholder:"HOST:PORT" help:"Where the chat and Postern are (default: ${default})."`
	AdminListen string `default:"127.0.0.1:8081" placeholder:"HOST:PORT" help:"Postern's admin listener (default: ${default})."`
}

func (c *demoCommand) Run(ctx context.Context) error {
	dataDir, err := os.MkdirTemp("", "postern-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dataDir)

	// Routine lines would bury the tour.
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	d, err := demo.New(demo.Options{Listen: c.Listen, AdminListen: c.AdminListen, DataDir: dataDir}, log)
	if err != nil {
		return err
	}
	d.PrintTour(os.Stdout)
	return d.Run(ctx)
}
