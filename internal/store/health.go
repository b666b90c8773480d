package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"
)

// Health is what a check of Valkey found.
type Health struct {
	Err      error  // why posts cannot be stored, in at least one shard
	Topology string // own, standalone, sentinel or cluster
	Version  string
	Nodes    []Node // the primaries that answered
}

// Node is one primary.
type Node struct {
	Address               string
	UsedMemory, MaxMemory int64
	Replicas              int
}

// Fullness returns the fullest primary's share of its maxmemory, or zero if none has one.
func (h Health) Fullness() (share float64) {
	for _, node := range h.Nodes {
		if node.MaxMemory > 0 {
			share = max(share, float64(node.UsedMemory)/float64(node.MaxMemory))
		}
	}
	return share
}

func (h Health) primaries(client valkey.Client) []valkey.Client {
	if client.Mode() != valkey.ClientModeCluster {
		return []valkey.Client{client}
	}
	var found []valkey.Client
	all := client.Nodes()
	for _, n := range h.Nodes {
		if node, ok := all[n.Address]; ok {
			found = append(found, node)
		}
	}
	return found
}

func (s *Store) inspect(ctx context.Context) (h Health) {
	if s.client == nil {
		client, err := connect(s.options)
		if err != nil {
			return Health{Err: judge(err)}
		}
		s.client = client
	}
	h.Topology = string(s.client.Mode())
	if s.child != nil {
		h.Topology = "own"
	}
	verify := s.usable.Load() == nil || s.Health().Err != nil || time.Since(s.verified) > verifyEvery
	if err := s.inspectNodes(ctx, &h, verify); err != nil {
		h.Err = err
		return h
	}
	if verify {
		if err := s.checkData(ctx); err != nil {
			h.Err = judge(err)
			return h
		}
		s.verified = time.Now()
		s.usable.Store(&s.client)
	}
	return h
}

// inspectNodes fills in h. It returns an error if no primary answers or any node is unfit,
// and sets h.Err for a fault that may pass. A Cluster lists its dead nodes too, so those are no fault.
func (s *Store) inspectNodes(ctx context.Context, h *Health, verify bool) error {
	var (
		wg            sync.WaitGroup
		mu            sync.Mutex
		unfit, silent error
	)
	if least := s.cfg.Valkey.MinReplicas; least != nil {
		s.replicas.atLeast(*least)
	} else if s.client.Mode() == valkey.ClientModeSentinel {
		s.replicas.atLeast(1)
	}
	for address, node := range s.client.Nodes() {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, timeout/2)
			defer cancel()
			i, err := s.inspectNode(ctx, address, node, verify)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(err, ErrUnfit):
				unfit = err
			case err != nil:
				silent = err
			case i.get("role") == "master":
				q := s.replicas.quorum(i)
				if q.short() && (i.get("cluster_enabled") != "1" || i.get("db0") != "") { // a Cluster node with no keys may own no shard
					h.Err = q.err(q.online)
				}
				h.Version = cmp.Or(i.get("valkey_version"), i.get("redis_version"))
				h.Nodes = append(h.Nodes, Node{address, Atoi(i.get("used_memory")), Atoi(i.get("maxmemory")), q.online})
			}
		})
	}
	wg.Wait()
	if unfit == nil && len(h.Nodes) == 0 {
		return cmp.Or(silent, errors.New("valkey.url leads to a replica, not a primary"))
	}
	return unfit
}

var replicaLine = regexp.MustCompile(`ip=([^,]+),port=(\d+)`)

func (s *Store) inspectNode(ctx context.Context, address string, node valkey.Client, verify bool) (info, error) {
	text, err := node.Do(ctx, node.B().Info().Build()).ToString()
	i := info(text)
	if err == nil && i.get("loading") == "1" {
		err = errors.New("valkey is loading its data")
	}
	if err != nil || !verify {
		return i, judge(err)
	}
	if err := s.checkSettings(ctx, address, node, i); err != nil {
		return i, err
	}
	if s.client.Mode() == valkey.ClientModeCluster {
		nodes, err := node.Do(ctx, node.B().ClusterNodes().Build()).ToString()
		if s.cfg.Valkey.MinReplicas == nil && strings.Contains(nodes, "slave") {
			s.replicas.atLeast(1)
		}
		return i, judge(err)
	}
	// A replica's word means "on disk" only if it syncs too. One that Postern cannot reach is taken on trust.
	for _, found := range replicaLine.FindAllStringSubmatch(text, -1) {
		if err := s.checkReplica(ctx, net.JoinHostPort(found[1], found[2])); errors.Is(err, ErrUnfit) {
			return i, err
		}
	}
	return i, nil
}

func (s *Store) checkReplica(ctx context.Context, address string) error {
	options := s.options
	options.InitAddress, options.Sentinel, options.ForceSingleClient = []string{address}, valkey.SentinelOption{}, true
	options.Dialer.Timeout = timeout / 8
	client, err := connect(options)
	if err != nil {
		return err
	}
	defer client.Close()
	text, err := client.Do(ctx, client.B().Info().Build()).ToString()
	if err != nil {
		return err
	}
	return s.checkSettings(ctx, address, client, info(text))
}

// checkSettings refuses a server that can lose what it has confirmed. INFO shows all but the fsync settings.
func (s *Store) checkSettings(ctx context.Context, address string, node valkey.Client, i info) error {
	if major, _, _ := strings.Cut(i.get("redis_version"), "."); Atoi(major) < 7 {
		return fmt.Errorf("%w: %s is version %s; Postern needs Valkey, or Redis 7 or later", ErrUnfit, address, i.get("redis_version"))
	}
	if s.cfg.Valkey.Durability == "none" {
		return nil
	}
	var fixes []string
	want := func(setting, is, value string) {
		if is != value {
			fixes = append(fixes, setting+" "+value)
		}
	}
	want("maxmemory-policy", i.get("maxmemory_policy"), "noeviction")
	if s.cfg.Valkey.Durability == "verify" {
		settings, err := node.Do(ctx, node.B().ConfigGet().Parameter("appendonly", "appendfsync", "no-appendfsync-on-rewrite").Build()).AsStrMap()
		if _, refused := valkey.IsValkeyErr(err); refused {
			return fmt.Errorf("%w: %s hides CONFIG, so Postern cannot tell whether it syncs each write. "+
				"Allow CONFIG GET, or make sure that it has `appendfsync always` and set `valkey.durability: assume`", ErrUnfit, address)
		} else if err != nil {
			return err
		}
		want("appendonly", settings["appendonly"], "yes")
		want("appendfsync", settings["appendfsync"], "always")
		want("no-appendfsync-on-rewrite", settings["no-appendfsync-on-rewrite"], "no")
	} else if i.get("role") == "master" && i.get("aof_enabled") != "1" { // a replica's log is off while it takes a full copy
		want("appendonly", "no", "yes")
	}
	if len(fixes) > 0 {
		return fmt.Errorf("%w: %s can lose accepted posts. Run `CONFIG SET %s` on it, and put the same in its valkey.conf",
			ErrUnfit, address, strings.Join(fixes, " "))
	}
	return nil
}

// judge marks the errors that waiting will not mend.
func judge(err error) error {
	if err != nil && (strings.Contains(err.Error(), "WRONGPASS") || strings.Contains(err.Error(), "NOAUTH") || strings.Contains(err.Error(), "NOPERM")) {
		return fmt.Errorf("%w: %w (check valkey.username, valkey.password and the user's ACL)", ErrUnfit, err)
	}
	return err
}
