// Package store is Postern's one store, Valkey: the connection, writes that are confirmed on disk
// and on replicas, sealing, messages between replicas, and the server that Postern runs by default.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/postern/postern/config"
)

var (
	// ErrFull means that Valkey is out of memory, and refused a write that would have added to it.
	ErrFull = errors.New("valkey is full")
	// ErrUnfit marks a server that answers but must not be used: waiting will not mend it.
	ErrUnfit = errors.New("cannot use this Valkey")

	errNotConnected = errors.New("not connected to Valkey yet")
)

const (
	// timeout bounds one round trip.
	timeout = 4 * time.Second
	// watchEvery is the pause between health checks, and verifyEvery between checks of the server's settings.
	watchEvery  = time.Second
	verifyEvery = 30 * time.Second
)

// Store is one replica's connection to Valkey. Until Valkey first answers, every call fails at once.
type Store struct {
	*Vault

	// Replica names this process among its equals. It is never reused.
	Replica string

	cfg      *config.Config // as at start-up: none of what Store reads can be reloaded
	log      *slog.Logger
	options  valkey.ClientOption
	child    *child // nil with valkey.url
	lanes    [Shards]lane
	replicas replicas
	handlers [topics]func(payload []byte)

	usable   atomic.Pointer[valkey.Client] // nil until the server has passed its checks
	health   atomic.Pointer[Health]
	client   valkey.Client // only Open, Run and Close touch this and verified
	verified time.Time
}

// Open starts Postern's own Valkey if it is to have one, and tries to connect. A server that is down is
// no error, since Run keeps trying; one that is unfit is. The caller must Close the Store.
func Open(ctx context.Context, cfg *config.Config, log *slog.Logger) (_ *Store, err error) {
	s := &Store{Replica: rand.Text()[:10], cfg: cfg, log: log}
	s.health.Store(&Health{Err: errNotConnected})
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if cfg.Valkey.URL == "" {
		if s.child, err = newChild(cfg, log); err != nil {
			return nil, err
		}
	}
	secrets, err := Secrets(cfg, s.child != nil)
	if err != nil {
		return nil, err
	}
	s.Vault = newVault(secrets)
	if s.options, err = clientOptions(cfg); err != nil {
		return nil, err
	}
	if s.child != nil {
		if err := s.child.start(ctx); err != nil {
			return nil, err
		}
	}
	for i := range s.lanes {
		s.lanes[i].batches = make(chan *batch, laneDepth)
	}
	if err := s.watch(ctx); errors.Is(err, ErrUnfit) {
		return nil, err
	}
	return s, nil
}

// Run keeps the connection, carries writes and receives messages until ctx ends.
func (s *Store) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for i := range s.lanes {
		defer s.lanes[i].close()
		for range carriers {
			wg.Go(func() { s.carry(ctx, &s.lanes[i]) })
		}
	}
	defer wg.Wait()
	wg.Go(func() { s.listen(ctx) })
	for pause := time.Duration(0); Sleep(ctx, pause); {
		pause = watchEvery
		if s.watch(ctx) != nil {
			pause = watchEvery / 5
		}
	}
}

// Close disconnects, and stops Postern's own Valkey.
func (s *Store) Close() {
	if s.client != nil {
		s.client.Close()
	}
	if s.child != nil {
		s.child.stop()
	}
}

// Health returns what the last check, at most a few seconds ago, found.
func (s *Store) Health() Health { return *s.health.Load() }

// watch connects if need be, checks the server, and publishes the result.
func (s *Store) watch(parent context.Context) error {
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	health := s.inspect(ctx)
	if parent.Err() != nil {
		return parent.Err()
	}
	if errors.Is(health.Err, ErrUnfit) {
		s.usable.Store(nil)
	}
	switch was := s.health.Swap(&health); {
	case health.Err == nil && was.Err != nil:
		s.log.Info("valkey is ready", "topology", health.Topology, "version", health.Version)
	case health.Err != nil && (was.Err == nil || was.Topology == "" && errors.Is(was.Err, errNotConnected) ||
		errors.Is(health.Err, ErrUnfit) != errors.Is(was.Err, ErrUnfit)):
		s.log.Error("valkey is not usable: posts are refused, all else passes through", "error", health.Err)
	}
	return health.Err
}

func (s *Store) connection() (valkey.Client, error) {
	if c := s.usable.Load(); c != nil {
		return *c, nil
	}
	if err := s.Health().Err; err != nil {
		return nil, err
	}
	return nil, errNotConnected
}

func clientOptions(cfg *config.Config) (o valkey.ClientOption, err error) {
	v := &cfg.Valkey
	if v.URL == "" {
		o = valkey.ClientOption{InitAddress: []string{socketPath(cfg)}, DialCtxFn: dialSocket, ForceSingleClient: true}
	} else if o, err = valkey.ParseURL(v.URL); err != nil {
		return o, errors.New("valkey.url is not a Valkey URL")
	}
	if v.Login != (config.Login{}) {
		o.Username, o.Password = v.Username, v.Password
	}
	if o.TLSConfig != nil {
		// ParseURL would check every node's certificate against the first host's name.
		insecure := o.TLSConfig.InsecureSkipVerify
		if o.TLSConfig, err = v.TLS.Load(); err != nil {
			return o, fmt.Errorf("valkey.tls: %w", err)
		}
		o.TLSConfig.InsecureSkipVerify = insecure
	}
	o.Dialer.Timeout, o.ConnWriteTimeout = timeout/2, timeout
	o.Sentinel.Username, o.Sentinel.Password = v.Sentinel.Username, v.Sentinel.Password
	o.Sentinel.TLSConfig, o.Sentinel.Dialer = o.TLSConfig, o.Dialer
	if o.Sentinel.MasterSet != "" {
		// Without this, one missed +switch-master binds the client to the old primary for good.
		o.Sentinel.TopologyRefreshInterval = 2 * time.Second
	}
	o.ClusterOption.ShardsRefreshInterval = 5 * time.Second
	o.DisableCache, o.DisableRetry = true, true
	o.PipelineMultiplex = -1
	o.ReadBufferEachConn, o.WriteBufferEachConn = 32<<10, 32<<10
	return o, nil
}

func connect(options valkey.ClientOption) (valkey.Client, error) {
	options.InitAddress = slices.Clone(options.InitAddress) // a client may reorder them
	client, err := valkey.NewClient(options)
	if err != nil && client != nil { // ForceSingleClient returns both
		client.Close()
	}
	return client, err
}

// Sleep pauses for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return ctx.Err() == nil
	}
}
