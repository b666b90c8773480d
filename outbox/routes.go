package outbox

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
)

const archiveEvery = 10 * time.Minute

func routeKey(name string) string { return store.ShardOf(name).Key("route:" + name) }

// route returns the rules for a post: its route as it is configured now or, if that has been removed
// or renamed, as it last was. Without them, a reply such as 200 {"ok":false} could not be read.
func (o *Outbox) route(ctx context.Context, name string) (*config.Route, error) {
	if route := o.cfg.Load().Route(name); route != nil {
		return route, nil
	}
	reply, err := o.store.Do(ctx, "GET", routeKey(name))
	if err != nil {
		return nil, err
	}
	route := &config.Route{}
	if err := json.Unmarshal([]byte(store.Strings(reply)[0]), route); err != nil {
		return nil, fmt.Errorf("no route is named %q: put it back in the configuration", name)
	}
	return route, nil
}

// archiveRoutes keeps a copy of each route in Valkey for as long as a post could need it.
func (o *Outbox) archiveRoutes(ctx context.Context) {
	var archived *config.Config
	var at time.Time
	for pause := time.Duration(0); store.Sleep(ctx, pause); pause = poll / 10 {
		if cfg := o.cfg.Load(); (cfg != archived || time.Since(at) > archiveEvery) && o.archive(cfg) == nil {
			archived, at = cfg, time.Now()
		}
	}
}

func (o *Outbox) archive(cfg *config.Config) error {
	keep := cfg.Delivery.ExpireAfter.Duration + cfg.Delivery.Remember.Duration + archiveEvery
	for _, route := range cfg.Routes {
		text, err := json.Marshal(route)
		if err == nil {
			_, err = o.store.Commit(store.ShardOf(route.Name), store.Put, []string{routeKey(route.Name)}, string(text), store.Ms(keep))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
