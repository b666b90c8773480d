package drill

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/testbed"
)

// pastTheLease is longer than a dead replica may keep its rooms.
const pastTheLease = 11 * time.Second

var replicaFaults = []fault{
	onReplica("kill a replica", func(ctx context.Context, r *testbed.Replica, d dice) error {
		r.Kill()
		d.linger(ctx)
		return nil
	}),
	onReplica("freeze a replica until its rooms have moved", func(ctx context.Context, r *testbed.Replica, _ dice) error {
		r.Freeze()
		sleep(ctx, pastTheLease)
		r.Thaw()
		return nil
	}),
	onReplica("freeze a replica briefly", func(ctx context.Context, r *testbed.Replica, d dice) error {
		r.Freeze()
		d.linger(ctx)
		r.Thaw()
		return nil
	}),
	onReplica("restart a replica gracefully", func(ctx context.Context, r *testbed.Replica, _ dice) error {
		return r.Terminate(ctx)
	}),
}

// onReplica harms one replica, and starts it again if that stopped it.
func onReplica(name string, harm func(context.Context, *testbed.Replica, dice) error) fault {
	return fault{name: name, inflict: func(ctx context.Context, r *rig, d dice) error {
		replica := pick(d, r.replicas)
		if err := errors.Join(r.checkReplicas(), harm(ctx, replica, d)); err != nil {
			return err
		}
		return replica.Start(ctx)
	}}
}

var backendFaults = []fault{
	{name: "stop the backend", inflict: func(ctx context.Context, r *rig, d dice) error {
		r.chat.Stop()
		d.linger(ctx)
		return r.chat.Start()
	}},
	onPosts("answer with a storm of 5xx, storing some posts", 1, func() chat.Fault {
		statuses := []int{http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout, 520}
		return chat.Fault{Store: rand.IntN(2) == 0, Status: statuses[rand.IntN(len(statuses))], Body: "<html>Oops</html>"}
	}),
	onPosts("store posts and lose the replies", 10, func() chat.Fault {
		return chat.Fault{Store: true, Drop: true}
	}),
	onPosts("cut connections to the backend", 10, func() chat.Fault {
		return chat.Fault{Drop: true}
	}),
	onPosts("throttle senders", 2, func() chat.Fault {
		return chat.Fault{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}}}
	}),
	onPosts("slow the backend", 1, func() chat.Fault {
		return chat.Fault{Delay: rand.N(attemptTimeout / 4)}
	}),
	onPosts("store posts after their attempts have timed out", 50, func() chat.Fault {
		return chat.Fault{Delay: attemptTimeout + rand.N(attemptTimeout)}
	}),
}

// onPosts has the backend mistreat one post in every so many, at random.
func onPosts(name string, every int, mistreat func() chat.Fault) fault {
	mischief := func() chat.Fault {
		if rand.IntN(every) != 0 {
			return chat.Fault{}
		}
		return mistreat()
	}
	return fault{name: name, inflict: func(ctx context.Context, r *rig, d dice) error {
		r.mischief.Store(&mischief)
		d.linger(ctx)
		r.mischief.Store(nil)
		return nil
	}}
}

var linkFaults = []fault{
	onLink("cut the link to Valkey", (*testbed.Link).Cut),
	onLink("stall the link to Valkey", func(l *testbed.Link) { l.Stall() }),
	onLink("slow the link to Valkey", func(l *testbed.Link) { l.Slow(50 * time.Millisecond) }),
	{name: "lose Valkey's replies", inflict: func(ctx context.Context, r *rig, d dice) error {
		r.link.Stall(testbed.ToClient)
		d.linger(ctx)
		r.link.Drop()
		r.link.Heal()
		return nil
	}},
}

func onLink(name string, harm func(*testbed.Link)) fault {
	return fault{name: name, inflict: func(ctx context.Context, r *rig, d dice) error {
		harm(r.link)
		d.linger(ctx)
		r.link.Heal()
		return nil
	}}
}

var serverFaults = []fault{
	onValkey("kill every Valkey server", func(ctx context.Context, s *testbed.Store, _ []testbed.Group, d dice) error {
		s.Kill()
		d.linger(ctx)
		return nil
	}),
	onValkey("drop a Valkey primary's clients", func(ctx context.Context, _ *testbed.Store, g []testbed.Group, _ dice) error {
		return g[0].Primary.DropClients(ctx)
	}),
}

var failoverFaults = []fault{
	onValkey("kill a Valkey primary", func(ctx context.Context, _ *testbed.Store, g []testbed.Group, _ dice) error {
		g[0].Primary.Kill()
		_, err := g[0].Successor(ctx)
		return err
	}),
	onValkey("freeze a Valkey primary until it is replaced", func(ctx context.Context, _ *testbed.Store, g []testbed.Group, _ dice) error {
		g[0].Primary.Freeze()
		defer g[0].Primary.Thaw()
		_, err := g[0].Successor(ctx)
		return err
	}),
	onValkey("force a failover", func(ctx context.Context, s *testbed.Store, g []testbed.Group, _ dice) error {
		_, err := s.Failover(ctx, g[0])
		return err
	}),
	onValkey("cut replication, then force a failover", func(ctx context.Context, s *testbed.Store, g []testbed.Group, d dice) error {
		replica := g[0].Replicas[0]
		if err := replica.CutReplication(ctx); err != nil {
			return err
		}
		d.linger(ctx)
		_, err := s.Failover(ctx, g[0])
		return errors.Join(err, replica.MendReplication(ctx))
	}),
	onValkey("kill a Valkey replica", func(ctx context.Context, _ *testbed.Store, g []testbed.Group, d dice) error {
		g[0].Replicas[0].Kill()
		d.linger(ctx)
		return nil
	}),
}

var clusterFaults = []fault{
	onValkey("migrate a slot", func(ctx context.Context, s *testbed.Store, g []testbed.Group, d dice) error {
		slots, err := g[0].Primary.BusySlots(ctx)
		if len(slots) == 0 {
			return errors.Join(errors.New("found no slot with keys"), err)
		}
		return s.MigrateSlot(ctx, pick(d, slots), g[0].Primary, g[1].Primary, func() { d.linger(ctx) })
	}),
}

// onValkey gives harm the groups of a whole Store in random order, and then makes the Store whole again.
func onValkey(name string, harm func(context.Context, *testbed.Store, []testbed.Group, dice) error) fault {
	return fault{name: name, inflict: func(ctx context.Context, r *rig, d dice) error {
		groups, err := r.store.Groups(ctx)
		if err != nil {
			return err
		}
		d.Shuffle(len(groups), func(a, b int) { groups[a], groups[b] = groups[b], groups[a] })
		if err := harm(ctx, r.store, groups, d); err != nil {
			return err
		}
		return r.store.Start(ctx)
	}}
}
