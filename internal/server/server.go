// Package server puts Postern's parts together, and holds the order in which they start and stop.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/admin"
	"github.com/postern/postern/proxy"
)

// passThroughGrace is how long requests that pass through may go on once the listener has closed.
// Long polls never end by themselves, and their clients expect to reconnect.
const passThroughGrace = 5 * time.Second

// Server is one replica.
type Server struct {
	proxy.Parts

	proxy            *proxy.Proxy
	admin            *admin.Admin
	public, internal net.Listener
	certificate      atomic.Pointer[tls.Certificate]
	reloading        sync.Mutex
}

// New binds the listeners and opens the store. The caller must go on to call Run.
func New(cfg *config.Config, log *slog.Logger) (_ *Server, err error) {
	s := &Server{}
	if s.Parts, err = assemble(cfg, log); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	certificate, err := loadCertificate(cfg)
	if err != nil {
		return nil, err
	}
	s.certificate.Store(certificate)
	if s.public, err = listen("listen", cfg.Listen); err != nil {
		return nil, err
	}
	if s.internal, err = listen("admin.listen", cfg.Admin.Listen); err != nil {
		return nil, err
	}
	s.proxy, s.admin = proxy.New(s.Parts), admin.New(s.Parts, Version())
	return s, nil
}

func listen(key string, address config.Address) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", string(address))
	if err != nil {
		return nil, fmt.Errorf("%w: free that address, or set %s to another", err, key)
	}
	return listener, nil
}

// Addr returns the public listener's host and port.
func (s *Server) Addr() string { return s.public.Addr().String() }

// AdminAddr returns the admin listener's host and port.
func (s *Server) AdminAddr() string { return s.internal.Addr().String() }

// Run serves until ctx ends, and then shuts down so that no caller is left without an answer
// and no post is left unsure. Each part stops only after all that use it.
func (s *Server) Run(ctx context.Context) error {
	defer s.close()
	log := s.Telemetry.Log
	defer background(s.Store.Run)()
	defer background(s.Backend.Run, s.Identity.Run)()

	failed := make(chan error, 2)
	adminServer := s.serve(s.internal, s.admin, false, failed)
	defer adminServer.Close()
	defer background(s.admin.Run)()
	defer background(s.Outbox.Run, s.Inbox.RunPush)()
	public := s.serve(s.public, s.proxy, s.Config.Load().TLS != nil, failed)
	log.Info("postern is listening", "listen", s.Addr(), "admin", s.AdminAddr(), "upstream", s.Config.Load().Upstream.URL.Redacted(),
		"mode", s.Config.Load().Mode, "replica", s.Store.Replica, "version", Version())

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	log.Info("shutting down")
	cfg := s.Config.Load()
	s.admin.Drain()
	s.proxy.Drain()
	time.Sleep(cfg.ShutdownDelay.Duration)

	ctx = context.WithoutCancel(ctx)
	grace, cancel := context.WithTimeout(ctx, passThroughGrace)
	defer cancel()
	_ = public.Shutdown(grace)
	answers, cancel := context.WithTimeout(ctx, cfg.Delivery.Wait.Duration+cfg.Delivery.Timeout.Duration)
	defer cancel()
	s.proxy.Settle(answers)
	flushed, cancel := context.WithTimeout(ctx, 100*time.Millisecond) // a handler's last bytes are written after it returns
	defer cancel()
	_ = public.Shutdown(flushed)
	_ = public.Close()
	return err
}

// background starts functions, and returns one that stops them and waits.
func background(runs ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for _, run := range runs {
		wg.Go(func() { run(ctx) })
	}
	return func() {
		cancel()
		wg.Wait()
	}
}

func (s *Server) serve(listener net.Listener, handler http.Handler, secure bool, failed chan<- error) *http.Server {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: int(s.Config.Load().Limits.Headers), ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout: 11 * time.Minute, // longer than any common load balancer's, so that it is the one to close
		ErrorLog:    slog.NewLogLogger(s.Telemetry.Log.Handler(), slog.LevelWarn),
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return s.certificate.Load(), nil
		}},
	}
	go func() {
		var err error
		if secure {
			err = server.ServeTLS(listener, "", "")
		} else {
			err = server.Serve(listener)
		}
		if !errors.Is(err, http.ErrServerClosed) {
			failed <- err
		}
	}()
	return server
}

func (s *Server) close() {
	for _, listener := range []net.Listener{s.public, s.internal} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	disassemble(s.Parts)
}
