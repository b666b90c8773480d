// Package demo runs Postern in front of a chat backend that can be made to fail,
// and serves a page on which two people talk through it.
//
//	browser, curl ──▶ front ──▶ Postern ──▶ backend
//	                    └──── "go around" ─────┘
//
// The front holds the page, the switches and each person's network. Whatever
// else it is sent goes to Postern unchanged. The page's source is in client/demo.
package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/admin"
	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/server"
)

const room = "ops"

var people = []string{"dispatch", "captain"}

//go:embed postern.yaml
var backendYAML string

// Options say where a Demo listens and keeps its data.
type Options struct {
	Listen      string
	AdminListen string
	DataDir     string
}

// A Demo is a backend, a Postern and the front.
type Demo struct {
	listener net.Listener
	backend  *chat.Server
	postern  *server.Server
	console  string // a link that opens it
}

// New binds the listeners, which [Demo.Run] serves and then closes.
func New(options Options, log *slog.Logger) (*Demo, error) {
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w (choose another address with --listen)", err)
	}
	d := &Demo{listener: listener, backend: chat.New(chat.Options{})}
	d.backend.SetMembers(room, people...)
	if err := d.assemble(options, log); err != nil {
		d.backend.Close()
		return nil, errors.Join(err, listener.Close())
	}
	return d, nil
}

func (d *Demo) assemble(options Options, log *slog.Logger) error {
	if err := d.backend.Start(); err != nil {
		return fmt.Errorf("start the backend: %w", err)
	}
	cfg, err := config.Parse("demo", fmt.Appendf(nil,
		"%s\nlisten: 127.0.0.1:0\nadmin: {listen: %q}\ndata_dir: %q\nupstream: {url: %q, probe: GET /api/ping}\n",
		backendYAML, options.AdminListen, options.DataDir, d.backend.URL()))
	if err != nil {
		return err
	}
	cfg.Admin.Token = rand.Text()
	if d.postern, err = server.New(cfg, log); err == nil {
		d.console = admin.ConsoleLink("http://"+d.postern.AdminAddr(), cfg.Admin.Token)
	}
	return err
}

// URL is where the page and Postern are.
func (d *Demo) URL() string { return "http://" + d.listener.Addr().String() }

// Run serves until ctx ends.
func (d *Demo) Run(ctx context.Context) error {
	defer d.backend.Close()
	public := &http.Server{
		Handler:           front(newSwitchboard(d.backend), d.postern.Addr()),
		ReadHeaderTimeout: time.Minute,
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.postern.Run(ctx) })
	group.Go(func() error {
		if err := public.Serve(d.listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		return public.Close()
	})
	return group.Wait()
}
