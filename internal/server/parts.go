package server

import (
	"context"
	"log/slog"

	"github.com/postern/postern/config"
	"github.com/postern/postern/inbox"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/identity"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/outbox"
	"github.com/postern/postern/presence"
	"github.com/postern/postern/proxy"
)

// assemble builds each part from those before it. A post goes through them the other way.
func assemble(cfg *config.Config, log *slog.Logger) (p proxy.Parts, err error) {
	p.Config = &config.Live{}
	p.Config.Store(cfg)
	if p.Store, err = store.Open(context.Background(), cfg, log); err != nil {
		return p, err
	}
	if p.Telemetry, err = telemetry.New(context.Background(), log, Version(), p.Store.Replica); err == nil {
		p.Backend, err = backend.New(p.Config, p.Telemetry)
	}
	if err != nil {
		p.Store.Close()
		return p, err
	}
	p.Identity = identity.New(p.Config, p.Store, p.Backend, p.Telemetry)
	p.Presence = presence.New(p.Config, p.Store, p.Telemetry)
	p.Inbox = inbox.New(p.Config, p.Store, p.Backend, p.Presence, p.Telemetry)
	p.Outbox = outbox.New(p.Config, p.Store, p.Backend, p.Identity, p.Inbox, p.Telemetry)
	observeHealth(p)
	return p, nil
}

func disassemble(p proxy.Parts) {
	if err := p.Telemetry.Close(); err != nil {
		p.Telemetry.Log.Warn("the last telemetry was not exported", "error", err)
	}
	p.Backend.Close()
	p.Store.Close()
}

func observeHealth(p proxy.Parts) {
	truth := func(name, help string, test func() bool) {
		p.Telemetry.Gauge(name, "", help, func() (float64, bool) {
			if test() {
				return 1, true
			}
			return 0, true
		})
	}
	truth("backend.up", "1 unless this replica sees an outage.", p.Backend.Up)
	truth("valkey.up", "1 if this replica can store posts.", func() bool { return p.Store.Health().Err == nil })
	p.Telemetry.Gauge("valkey.memory", "1", "The fullest primary's share of its maxmemory.", func() (float64, bool) {
		share := p.Store.Health().Fullness()
		return share, share > 0
	})
}
