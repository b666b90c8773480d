package testbed

import (
	"context"
	"fmt"
	"strconv"
)

const (
	masterSet = "postern"
	sentinels = 3
)

func (s *Store) startSentinel(ctx context.Context) error {
	if err := s.startReplicated(ctx); err != nil {
		return err
	}
	config := []string{
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %s 2", masterSet, s.Nodes[0].port),
		"sentinel down-after-milliseconds " + masterSet + " 2000",
		"sentinel failover-timeout " + masterSet + " 4000",
	}
	if s.options.ACL != "" {
		config = append(config,
			"sentinel auth-user "+masterSet+" "+adminUser, "sentinel auth-pass "+masterSet+" "+adminPassword,
			"sentinel sentinel-user "+adminUser, "sentinel sentinel-pass "+adminPassword)
	}
	for i := range sentinels {
		n, err := s.newNode("sentinel-" + strconv.Itoa(i+1))
		if err != nil {
			return err
		}
		s.Sentinels = append(s.Sentinels, n)
		if err := n.start(ctx, config, "&* +@all", "--sentinel"); err != nil {
			return err
		}
		// At its usual pace, a Sentinel takes up to 30 s to notice and mend things.
		if err := n.Run(ctx, "SENTINEL", "DEBUG", "info-period", "500", "publish-period", "500", "tilt-period", "2000"); err != nil {
			return err
		}
	}
	return nil
}

// sentinelsAgree returns nil if every Sentinel knows the others and all of g, and is at rest.
func (s *Store) sentinelsAgree(ctx context.Context, g Group) error {
	want := map[string]string{
		"port":                g.Primary.port,
		"flags":               "master",
		"num-slaves":          strconv.Itoa(len(g.Replicas)),
		"num-other-sentinels": strconv.Itoa(sentinels - 1),
	}
	for _, n := range s.Sentinels {
		reply, err := n.Do(ctx, "SENTINEL", "MASTER", masterSet)
		if err != nil {
			return err
		}
		got, err := reply.AsStrMap()
		if err != nil {
			return err
		}
		for field, value := range want {
			if got[field] != value {
				return fmt.Errorf("sentinel %s has %s %s, not %s", n.Addr, field, got[field], value)
			}
		}
	}
	return nil
}
