package rig

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// Valkey is one server that syncs every write before it answers.
type Valkey struct {
	*Process

	port string
}

// Valkey starts a server, with any further lines of configuration.
func (r *Rig) Valkey(config ...string) *Valkey {
	return r.valkey(append(config, `save ""`, "appendonly yes", "appendfsync always", "repl-diskless-sync-delay 0"))
}

func (r *Rig) valkey(config []string, args ...string) *Valkey {
	port := freePort()
	file := r.file("valkey.conf", "bind 127.0.0.1\nport %s\n%s\n", port, strings.Join(config, "\n"))
	args = append([]string{file, "--dir", filepath.Dir(file)}, args...)
	return &Valkey{r.start(address(port), nil, "valkey-server", args...), port}
}

// URL returns the server's URL.
func (v *Valkey) URL() string { return "valkey://" + v.Addr }

// do runs one command on a connection of its own, so that nothing of the rig's stays to be counted.
func (v *Valkey) do(command ...string) (string, error) {
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{v.Addr}, ForceSingleClient: true, DisableCache: true})
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return "", err
	}
	reply, err := client.Do(context.Background(), client.B().Arbitrary(command[0]).Args(command[1:]...).Build()).ToAny()
	return fmt.Sprint(reply), err
}

func (v *Valkey) must(command ...string) string {
	reply, err := v.do(command...)
	v.rig.Check(err)
	return reply
}

// awaitReply repeats a command until its reply holds some text.
func (v *Valkey) awaitReply(text string, command ...string) {
	v.await(func() error {
		reply, err := v.do(command...)
		if err == nil && !strings.Contains(reply, text) {
			return fmt.Errorf("the reply to %s lacks %q: %s", command, text, reply)
		}
		return err
	})
}

// Memory returns the bytes that it has allocated, less its buffers for clients and for the log.
func (v *Valkey) Memory() float64 {
	info := v.must("INFO", "memory")
	return Field(info, "used_memory") - Field(info, "mem_clients_normal") - Field(info, "mem_not_counted_for_evict")
}

// Commands returns how many it has run, counting those that scripts call.
func (v *Valkey) Commands() float64 {
	return Field(v.must("INFO", "stats"), "total_commands_processed")
}

// SkipAnHour deletes the keys that would expire in the next hour.
func (v *Valkey) SkipAnHour() {
	v.must("CONFIG", "SET", "lazyfree-lazy-user-del", "no")
	v.must("EVAL", `
		local cursor = '0'
		repeat
			local page = redis.call('SCAN', cursor, 'COUNT', 1000)
			for _, key in ipairs(page[2]) do
				local life = redis.call('TTL', key)
				if life >= 0 and life < 3600 then redis.call('DEL', key) end
			end
			cursor = page[1]
		until cursor == '0'
		return 0`, "0")
}

// Sentinel starts a primary, a replica and three Sentinels, and returns their URL.
func (r *Rig) Sentinel() string {
	primary := r.Valkey()
	r.Valkey("replicaof 127.0.0.1 " + primary.port)
	primary.awaitReply("state=online", "INFO", "replication")
	var addrs []string
	for range 3 {
		addrs = append(addrs, r.valkey([]string{"sentinel monitor postern 127.0.0.1 " + primary.port + " 2"}, "--sentinel").Addr)
	}
	return fmt.Sprintf("valkey://%s?master_set=postern&addr=%s&addr=%s", addrs[0], addrs[1], addrs[2])
}

// Cluster starts three primaries with a replica each, and returns their URL.
func (r *Rig) Cluster() string {
	const primaries, slots = 3, 16384
	var nodes []*Valkey
	for i := range 2 * primaries {
		bus := freePort()
		node := r.Valkey("cluster-enabled yes", "cluster-port "+bus)
		node.must("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		if i < primaries {
			node.must("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slots/primaries), strconv.Itoa((i+1)*slots/primaries-1))
		}
		for _, other := range nodes {
			other.must("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
		}
		nodes = append(nodes, node)
	}
	for i, primary := range nodes[:primaries] {
		nodes[primaries+i].awaitReply("OK", "CLUSTER", "REPLICATE", primary.must("CLUSTER", "MYID"))
	}
	for _, primary := range nodes[:primaries] {
		primary.awaitReply("state=online", "INFO", "replication")
	}
	for _, node := range nodes {
		node.awaitReply("cluster_state:ok", "CLUSTER", "INFO")
	}
	return nodes[0].URL()
}
