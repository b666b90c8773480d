package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/check"
)

type initCommand struct {
	configFlag

	Preset   string `placeholder:"NAME" help:"A known backend: ${presets}. Default: a custom API."`
	Upstream string `default:"http://127.0.0.1:9000" placeholder:"URL" help:"The backend's address (default: ${default})."`
}

func (c *initCommand) Run() error {
	text, err := config.Starter(c.Preset, c.Upstream)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(c.Config, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) //nolint:gosec // it holds no secret
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s exists already: move it, or name another file with --config", c.Config)
	} else if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	fmt.Printf("Wrote %s. Read it, then test it with `postern check`.\n", c.Config)
	return nil
}

type checkCommand struct {
	configFlag

	Header  []string `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header, such as a real user's credential, or @FILE with one on each line. Shows who Postern takes the caller for."`
	Room    string   `help:"A room of that user's. Shows its members."`
	Request string   `placeholder:"'METHOD /PATH'" help:"A sample post, which is not sent. Shows its route, room and key."`
	Body    string   `short:"d" help:"The sample's body, or @FILE."`
}

func (c *checkCommand) Run(ctx context.Context) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	return check.Run(ctx, os.Stdout, cfg, check.Sample{Request: c.Request, Headers: c.Header, Body: c.Body, Room: c.Room})
}

type schemaCommand struct{}

func (schemaCommand) Run() error {
	_, err := os.Stdout.Write(config.Schema())
	return err
}
