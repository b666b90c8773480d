package testbed

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/valkey-io/valkey-go"
)

// A Topology is a way to deploy Valkey.
type Topology string

// The topologies that Postern supports.
const (
	Single   Topology = "single"   // one server
	Sentinel Topology = "sentinel" // a primary, its replicas and three Sentinels
	Cluster  Topology = "cluster"  // three primaries, each with its replicas
)

// The account in a Store's URL when it has ACLs, on data nodes and Sentinels alike.
const (
	User     = "postern"
	Password = "postern-password"
)

// The testbed's own account, which also serves for replication.
const (
	adminUser     = "admin"
	adminPassword = "admin-password"
)

// ValkeyOptions describe a Store. The zero value is one plain server.
type ValkeyOptions struct {
	Topology Topology
	// Replicas is the number for each primary. Sentinel and Cluster have at least one.
	Replicas int
	// TLS puts every link on TLS, with a certificate that Store.CAFile vouches for.
	TLS bool
	// ACL, if set, is the rules for User, such as "~* &* +@all". The default user is then off.
	ACL string
	// Config is further lines for each data node's configuration, such as "maxmemory 4mb".
	Config []string
}

// A Store is a running Valkey deployment that syncs every write and never evicts.
type Store struct {
	URL       string  // for Postern's valkey.url
	CAFile    string  // with TLS, the certificate to trust
	Nodes     []*Node // the data nodes, in the order of their creation: primaries first
	Sentinels []*Node

	options ValkeyOptions
	dir     string
	binary  string
	keyFile string
	tls     *tls.Config
}

// Valkey starts one server for a test, with any further lines of configuration.
func Valkey(t TB, config ...string) *Store {
	t.Helper()
	return ValkeyWith(t, ValkeyOptions{Config: config})
}

// ValkeyWith starts any kind of Store for a test.
func ValkeyWith(t TB, options ValkeyOptions) *Store {
	t.Helper()
	s, err := StartValkey(t.Context(), t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// StartValkey starts a Store with its files under dir, and waits until it is whole.
func StartValkey(ctx context.Context, dir string, options ValkeyOptions) (*Store, error) {
	s := &Store{options: options, dir: dir}
	if err := s.start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) start(ctx context.Context) (err error) {
	if s.binary, err = ValkeyBinary(); err != nil {
		return err
	}
	if s.options.TLS {
		if err := s.makeCertificate(); err != nil {
			return err
		}
	}
	switch s.options.Topology {
	case Single, "":
		err = s.startReplicated(ctx)
	case Sentinel:
		s.options.Replicas = max(s.options.Replicas, 1)
		err = s.startSentinel(ctx)
	case Cluster:
		s.options.Replicas = max(s.options.Replicas, 1)
		err = s.startCluster(ctx)
	default:
		err = fmt.Errorf("no such topology: %q", s.options.Topology)
	}
	if err != nil {
		return err
	}
	s.URL = s.url()
	return s.Settle(ctx)
}

// startReplicated starts a primary and its replicas.
func (s *Store) startReplicated(ctx context.Context) error {
	primary, err := s.addNode(ctx)
	if err != nil {
		return err
	}
	for range s.options.Replicas {
		if _, err := s.addNode(ctx, "replicaof 127.0.0.1 "+primary.port); err != nil {
			return err
		}
	}
	return nil
}

// ValkeyBinary finds Valkey, or else Redis, on PATH or in the checkout's .tools.
func ValkeyBinary() (string, error) {
	root, _ := checkout() // outside one, PATH is all there is
	for _, name := range []string{"valkey-server", "redis-server"} {
		for _, candidate := range []string{name, filepath.Join(root, ".tools", "bin", name)} {
			if path, err := exec.LookPath(candidate); err == nil {
				return filepath.Abs(path)
			}
		}
	}
	return "", errors.New("neither valkey-server nor redis-server is installed: install one, or run `make valkey` in a checkout")
}

// seeds are the nodes that a client is first told of.
func (s *Store) seeds() []string {
	nodes := s.Nodes[:1]
	switch s.options.Topology {
	case Sentinel:
		nodes = s.Sentinels
	case Cluster:
		nodes = s.Nodes[:clusterPrimaries]
	case Single:
	}
	addrs := make([]string, len(nodes))
	for i, n := range nodes {
		addrs[i] = n.Addr
	}
	return addrs
}

func (s *Store) url() string {
	seeds := s.seeds()
	u := url.URL{Scheme: "valkey", Host: seeds[0]}
	if s.options.TLS {
		u.Scheme = "valkeys"
	}
	if s.options.ACL != "" {
		u.User = url.UserPassword(User, Password)
	}
	query := url.Values{"addr": seeds[1:]}
	if s.options.Topology == Sentinel {
		query.Set("master_set", masterSet)
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// clientOption is how the testbed itself connects.
func (s *Store) clientOption(addrs ...string) valkey.ClientOption {
	option := valkey.ClientOption{InitAddress: addrs, TLSConfig: s.tls, DisableCache: true, PipelineMultiplex: -1}
	if s.options.ACL != "" {
		option.Username, option.Password = adminUser, adminPassword
	}
	return option
}

// Client connects to the whole Store with full rights, for a test to look inside.
func (s *Store) Client(t TB) valkey.Client {
	t.Helper()
	option := s.clientOption(s.seeds()...)
	if s.options.Topology == Sentinel {
		option.Sentinel = valkey.SentinelOption{MasterSet: masterSet, TLSConfig: s.tls, Username: option.Username, Password: option.Password}
	}
	client, err := valkey.NewClient(option)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// Kill sends SIGKILL to every data node, as a power cut would.
func (s *Store) Kill() {
	for _, n := range s.Nodes {
		n.Kill()
	}
}

// Start starts every data node that is down, and waits until the Store is whole.
func (s *Store) Start(ctx context.Context) error {
	for _, n := range s.Nodes {
		if err := n.Start(ctx); err != nil {
			return err
		}
	}
	return s.Settle(ctx)
}

// Close kills every server. The files stay.
func (s *Store) Close() {
	for _, n := range slices.Concat(s.Sentinels, s.Nodes) {
		n.close()
	}
}
