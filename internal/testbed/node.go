package testbed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/postern/postern/internal/freeport"
)

const commandTimeout = 10 * time.Second

// A Node is one Valkey server or Sentinel.
type Node struct {
	*Process
	Addr string
	Dir  string // its configuration, log and data

	store *Store
	port  string
	ports []*freeport.Port // its own, and one for the cluster bus
}

// addNode starts a data node. The configuration uses the names that Redis 7 knows too.
func (s *Store) addNode(ctx context.Context, config ...string) (*Node, error) {
	n, err := s.newNode("valkey-" + strconv.Itoa(len(s.Nodes)+1))
	if err != nil {
		return nil, err
	}
	s.Nodes = append(s.Nodes, n)
	base := []string{
		"appendonly yes", "appendfsync always", `save ""`, "maxmemory-policy noeviction",
		"repl-diskless-sync-delay 0", "repl-backlog-size 64mb", "enable-debug-command local",
	}
	if s.options.Topology == Cluster {
		base = append(base, clusterConfig(n.ports[1].Number)...)
	}
	if s.options.ACL != "" {
		base = append(base, "masteruser "+adminUser)
	}
	// On the command line, this outranks a cut that the node wrote to its file.
	return n, n.start(ctx, slices.Concat(base, config, s.options.Config), s.options.ACL, "--masterauth", s.replicationPassword())
}

func (s *Store) replicationPassword() string {
	if s.options.ACL != "" {
		return adminPassword
	}
	return ""
}

func (s *Store) newNode(name string) (*Node, error) {
	n := &Node{store: s, Dir: filepath.Join(s.dir, name)}
	if err := os.MkdirAll(n.Dir, 0o700); err != nil {
		return nil, err
	}
	for range 2 {
		port, err := freeport.Reserve()
		if err != nil {
			n.close()
			return nil, err
		}
		n.ports = append(n.ports, port)
	}
	n.Addr, n.port = n.ports[0].Addr, strconv.Itoa(n.ports[0].Number)
	return n, nil
}

func (n *Node) start(ctx context.Context, config []string, rules string, args ...string) (err error) {
	s := n.store
	lines := []string{"bind 127.0.0.1", "dir " + strconv.Quote(n.Dir), "port " + n.port}
	if s.options.TLS {
		lines = append(lines, "port 0", "tls-port "+n.port, "tls-auth-clients no", "tls-replication yes", "tls-cluster yes",
			"tls-cert-file "+strconv.Quote(s.CAFile), "tls-ca-cert-file "+strconv.Quote(s.CAFile), "tls-key-file "+strconv.Quote(s.keyFile))
	}
	if s.options.ACL != "" {
		lines = append(lines, "user default off",
			fmt.Sprintf("user %s on >%s ~* &* +@all", adminUser, adminPassword),
			fmt.Sprintf("user %s on >%s %s", User, Password, rules))
	}
	file := filepath.Join(n.Dir, "valkey.conf")
	if err := os.WriteFile(file, []byte(strings.Join(append(lines, config...), "\n")+"\n"), 0o600); err != nil {
		return err
	}
	n.Process, err = NewProcess(filepath.Join(n.Dir, "log"), append([]string{s.binary, file}, args...), nil, func(ctx context.Context) error {
		return n.Run(ctx, "PING")
	})
	if err != nil {
		return err
	}
	return n.Start(ctx)
}

// Do sends one command to this node alone, with full rights, on a new connection.
func (n *Node) Do(ctx context.Context, command string, args ...string) (valkey.ValkeyMessage, error) {
	option := n.store.clientOption(n.Addr)
	option.ForceSingleClient, option.DisableRetry = true, true
	option.ReadBufferEachConn, option.WriteBufferEachConn, option.RingScaleEachConn = 4096, 4096, 1
	client, err := valkey.NewClient(option)
	if err != nil {
		return valkey.ValkeyMessage{}, fmt.Errorf("connect to %s: %w", n.Addr, err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	reply, err := client.Do(ctx, client.B().Arbitrary(command).Args(args...).Build()).ToMessage()
	if err != nil {
		err = fmt.Errorf("%s on %s: %w", command, n.Addr, err)
	}
	return reply, err
}

// Run is Do for a command whose reply does not matter.
func (n *Node) Run(ctx context.Context, command string, args ...string) error {
	_, err := n.Do(ctx, command, args...)
	return err
}

// Text is Do for a command that replies with a string.
func (n *Node) Text(ctx context.Context, command string, args ...string) (string, error) {
	reply, err := n.Do(ctx, command, args...)
	if err != nil {
		return "", err
	}
	return reply.ToString()
}

// Info is the fields of INFO.
func (n *Node) Info(ctx context.Context) (map[string]string, error) {
	text, err := n.Text(ctx, "INFO")
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, err
}

// DropClients closes the connection of every ordinary client and subscriber.
func (n *Node) DropClients(ctx context.Context) error {
	if err := n.Run(ctx, "CLIENT", "KILL", "TYPE", "pubsub"); err != nil {
		return err
	}
	return n.Run(ctx, "CLIENT", "KILL", "TYPE", "normal")
}

// CutReplication parts a replica from its primary until MendReplication or a
// restart. It goes on answering clients, Sentinels and the cluster bus.
func (n *Node) CutReplication(ctx context.Context) error {
	if err := n.Run(ctx, "CONFIG", "SET", "masterauth", "cut"); err != nil {
		return err
	}
	return n.Run(ctx, "CLIENT", "KILL", "TYPE", "master")
}

// MendReplication undoes CutReplication.
func (n *Node) MendReplication(ctx context.Context) error {
	return n.Run(ctx, "CONFIG", "SET", "masterauth", n.store.replicationPassword())
}

func (n *Node) close() {
	if n.Process != nil {
		n.Close()
	}
	for _, port := range n.ports {
		port.Release()
	}
}
