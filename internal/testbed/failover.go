package testbed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// A Group is a primary and its replicas.
type Group struct {
	Primary  *Node
	Replicas []*Node
}

// Groups waits until the Store is whole, and says who has which role. Whole
// means that every node is up, that every replica has caught up with a primary,
// and that the Sentinels or the Cluster's members agree with all this.
func (s *Store) Groups(ctx context.Context) (groups []Group, err error) {
	err = Await(ctx, func(ctx context.Context) (err error) {
		if groups, err = s.groups(ctx); err != nil {
			return err
		}
		switch s.options.Topology {
		case Sentinel:
			return s.sentinelsAgree(ctx, groups[0])
		case Cluster:
			return s.clusterAgrees(ctx, groups)
		default:
			return nil
		}
	})
	return groups, err
}

// Settle waits until the Store is whole.
func (s *Store) Settle(ctx context.Context) error {
	_, err := s.Groups(ctx)
	return err
}

func (s *Store) groups(ctx context.Context) ([]Group, error) {
	var groups []Group
	written := map[*Node]int64{}
	for _, n := range s.Nodes {
		info, err := n.Info(ctx)
		if err != nil {
			return nil, err
		}
		if info["role"] != "master" {
			continue
		}
		if info["connected_slaves"] != strconv.Itoa(s.options.Replicas) {
			return nil, fmt.Errorf("primary %s has %s of %d replicas", n.Addr, info["connected_slaves"], s.options.Replicas)
		}
		groups = append(groups, Group{Primary: n})
		written[n], _ = strconv.ParseInt(info["master_repl_offset"], 10, 64)
	}
	if len(groups)*(1+s.options.Replicas) != len(s.Nodes) {
		return nil, fmt.Errorf("%d of %d nodes are primaries", len(groups), len(s.Nodes))
	}
	for _, n := range s.Nodes {
		if _, primary := written[n]; primary {
			continue
		}
		info, err := n.Info(ctx)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(groups, func(g Group) bool { return g.Primary.port == info["master_port"] })
		applied, _ := strconv.ParseInt(info["slave_repl_offset"], 10, 64)
		if i < 0 || info["master_link_status"] != "up" || applied < written[groups[i].Primary] {
			return nil, fmt.Errorf("replica %s has not caught up", n.Addr)
		}
		// After a full sync, a replica has nothing on disk until it has rewritten its log.
		if info["aof_rewrite_in_progress"] != "0" || info["aof_rewrite_scheduled"] != "0" {
			return nil, fmt.Errorf("replica %s is rewriting its log", n.Addr)
		}
		groups[i].Replicas = append(groups[i].Replicas, n)
	}
	return groups, nil
}

// Failover forces a replica of g to take over, without its primary's consent:
// the old primary goes on taking writes until it hears of the change, and those
// are lost. It returns the new primary.
func (s *Store) Failover(ctx context.Context, g Group) (*Node, error) {
	var err error
	switch s.options.Topology {
	case Sentinel:
		// Refused until the Sentinel has fresh news of a replica.
		err = Await(ctx, func(ctx context.Context) error { return s.Sentinels[0].Run(ctx, "SENTINEL", "FAILOVER", masterSet) })
	case Cluster:
		err = g.Replicas[0].Run(ctx, "CLUSTER", "FAILOVER", "FORCE")
	default:
		err = errors.New("a single server cannot fail over")
	}
	if err != nil {
		return nil, err
	}
	return g.Successor(ctx)
}

// Successor waits until one of g's replicas has become a primary, as it does
// some seconds after g.Primary is killed or frozen.
func (g Group) Successor(ctx context.Context) (successor *Node, err error) {
	err = Await(ctx, func(ctx context.Context) error {
		for _, successor = range g.Replicas {
			if info, err := successor.Info(ctx); err == nil && info["role"] == "master" {
				return nil
			}
		}
		return fmt.Errorf("no replica has taken over from %s", g.Primary.Addr)
	})
	return successor, err
}
