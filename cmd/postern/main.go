// Postern is a delivery proxy for a chat backend that cannot be changed.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/server"
)

// cli lists the commands. Each has a file of its own.
type cli struct {
	Init  initCommand  `cmd:"" help:"Write a configuration file to begin with."`
	Check checkCommand `cmd:"" help:"Test the configuration, Valkey and the backend. Posts nothing."`
	Serve serveCommand `cmd:"" help:"Run the proxy."`
	Demo  demoCommand  `cmd:"" help:"Try Postern in front of a small chat backend that can be made to fail."`
	Drill drillCommand `cmd:"" help:"Break real replicas, Valkey and a backend under load, and check that no post is lost, doubled or reordered."`

	Operator operatorCommands `embed:"" group:"Commands for a running Postern:"`

	Restored restoredCommand `cmd:"" help:"After a restore from backup, and before serving: treat every queued post as unsure."`

	Schema  schemaCommand  `cmd:"" help:"Print the configuration's JSON Schema, for editors."`
	Version versionCommand `cmd:"" help:"Name this build."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command := kong.Parse(&cli{}, kong.Name("postern"), kong.ShortUsageOnError(), kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Description("Postern stands in front of a chat backend, and sees that each post arrives once and in order."),
		kong.Vars{"presets": strings.Join(config.Presets(), ", ")}, kong.BindTo(ctx, (*context.Context)(nil)))
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "postern:", err)
		os.Exit(1)
	}
}

// configFlag is the flag of every command that reads the configuration.
type configFlag struct {
	Config string `short:"c" default:"postern.yaml" env:"POSTERN_CONFIG" placeholder:"FILE" help:"The configuration file (default: ${default})."`
}

func (f configFlag) load() (*config.Config, error) {
	if _, err := os.Stat(f.Config); errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: name your file with --config, or write one with `postern init`", f.Config)
	}
	return config.Load(f.Config)
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println("postern", server.Version())
	return err
}
