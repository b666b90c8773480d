package testbed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	clusterPrimaries = 3
	clusterSlots     = 16384
)

func clusterConfig(busPort int) []string {
	return []string{
		"cluster-enabled yes", "cluster-port " + strconv.Itoa(busPort), "cluster-node-timeout 2000",
		"cluster-replica-validity-factor 0", "cluster-allow-replica-migration no",
	}
}

func (s *Store) startCluster(ctx context.Context) error {
	for i := range clusterPrimaries * (1 + s.options.Replicas) {
		n, err := s.addNode(ctx)
		if err != nil {
			return err
		}
		commands := [][]string{{"SET-CONFIG-EPOCH", strconv.Itoa(i + 1)}}
		if i < clusterPrimaries {
			first, last := i*clusterSlots/clusterPrimaries, (i+1)*clusterSlots/clusterPrimaries-1
			commands = append(commands, []string{"ADDSLOTSRANGE", strconv.Itoa(first), strconv.Itoa(last)})
		}
		for _, other := range s.Nodes[:i] {
			commands = append(commands, []string{"MEET", "127.0.0.1", other.port, strconv.Itoa(other.ports[1].Number)})
		}
		for _, args := range commands {
			if err := n.Run(ctx, "CLUSTER", args...); err != nil {
				return err
			}
		}
	}
	for i, n := range s.Nodes[clusterPrimaries:] {
		id, err := s.Nodes[i%clusterPrimaries].Text(ctx, "CLUSTER", "MYID")
		if err != nil {
			return err
		}
		// Refused until the two have met.
		if err := Await(ctx, func(ctx context.Context) error { return n.Run(ctx, "CLUSTER", "REPLICATE", id) }); err != nil {
			return err
		}
	}
	return nil
}

// clusterAgrees returns nil if every node serves, and sees every other as healthy and in its true role.
func (s *Store) clusterAgrees(ctx context.Context, groups []Group) error {
	for _, n := range s.Nodes {
		state, err := n.Text(ctx, "CLUSTER", "INFO")
		if err != nil {
			return err
		}
		view, err := n.Text(ctx, "CLUSTER", "NODES")
		if err != nil {
			return err
		}
		agreed := 0
		for line := range strings.Lines(view) {
			fields := strings.Fields(line) // id, address@bus, flags, …
			addr, _, _ := strings.Cut(fields[1], "@")
			role := "slave"
			if slices.ContainsFunc(groups, func(g Group) bool { return g.Primary.Addr == addr }) {
				role = "master"
			}
			if strings.TrimPrefix(fields[2], "myself,") == role {
				agreed++
			}
		}
		if agreed != len(s.Nodes) || !strings.Contains(state, "cluster_state:ok") {
			return fmt.Errorf("%s does not see a whole cluster:\n%s", n.Addr, view)
		}
	}
	return nil
}

// BusySlots are the slots that hold keys on this primary of a Cluster, in order.
func (n *Node) BusySlots(ctx context.Context) ([]int, error) {
	const script = `
		local slots = {}
		for slot = 0, 16383 do
			if redis.call('CLUSTER', 'COUNTKEYSINSLOT', slot) > 0 then slots[#slots + 1] = slot end
		end
		return slots`
	reply, err := n.Do(ctx, "EVAL", script, "0")
	if err != nil {
		return nil, err
	}
	var slots []int
	numbers, err := reply.AsIntSlice()
	for _, slot := range numbers {
		slots = append(slots, int(slot))
	}
	return slots, err
}

// MigrateSlot moves a slot between two primaries key by key, as valkey-cli does.
// If midway is not nil, it is called once, with the slot's keys split between them.
func (s *Store) MigrateSlot(ctx context.Context, slot int, from, to *Node, midway func()) error {
	fromID, errFrom := from.Text(ctx, "CLUSTER", "MYID")
	toID, errTo := to.Text(ctx, "CLUSTER", "MYID")
	if err := errors.Join(errFrom, errTo); err != nil {
		return err
	}
	number := strconv.Itoa(slot)
	set := func(n *Node, state, id string) error { return n.Run(ctx, "CLUSTER", "SETSLOT", number, state, id) }
	if err := set(to, "IMPORTING", fromID); err != nil {
		return err
	}
	if err := set(from, "MIGRATING", toID); err != nil {
		return err
	}
	moved, err := s.moveKeys(ctx, number, from, to, 1)
	if err == nil && midway != nil {
		midway()
	}
	for err == nil && moved > 0 {
		moved, err = s.moveKeys(ctx, number, from, to, 1000)
	}
	if err != nil {
		return err
	}
	if err := set(to, "NODE", toID); err != nil {
		return err
	}
	return set(from, "NODE", toID)
}

// moveKeys moves up to limit keys of a slot, and says how many there were.
func (s *Store) moveKeys(ctx context.Context, slot string, from, to *Node, limit int) (int, error) {
	reply, err := from.Do(ctx, "CLUSTER", "GETKEYSINSLOT", slot, strconv.Itoa(limit))
	if err != nil {
		return 0, err
	}
	keys, err := reply.AsStrSlice()
	if err != nil || len(keys) == 0 {
		return 0, err
	}
	args := []string{"127.0.0.1", to.port, "", "0", strconv.FormatInt(commandTimeout.Milliseconds(), 10)}
	if s.options.ACL != "" {
		args = append(args, "AUTH2", adminUser, adminPassword)
	}
	return len(keys), from.Run(ctx, "MIGRATE", slices.Concat(args, []string{"KEYS"}, keys)...)
}
