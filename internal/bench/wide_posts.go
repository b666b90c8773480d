package main

import (
	"time"

	"github.com/postern/postern/internal/bench/load"
	"github.com/postern/postern/internal/bench/rig"
)

// stretch sends a plan through a new Postern, and notes what it took.
func (t *trial) stretch(plan load.Plan) delivery {
	p, v := t.postern(rig.Options{})
	spent := t.meter(p, v)
	d := t.deliver(plan, p.Addr)
	t.noteDelivery(d)
	spent("post", float64(plan.Total()))
	t.note("Postern's peak RSS, MB", p.PeakRSS()/megabyte)
	t.note("senders' retries", float64(d.Retries))
	return d
}

// largeBodies sends 256 MiB at either size.
func largeBodies(t *trial, kibibytes int) {
	const senders = 32
	d := t.stretch(load.Plan{Name: measured, Rooms: senders, Senders: senders, Posts: t.scaled(256 << 10 / kibibytes / senders), Size: kibibytes << 10})
	t.note("MB/s", d.rate()*float64(d.Size)/megabyte)
}

func slowBackend(t *trial, milliseconds int) {
	const concurrency = 256 // delivery.concurrency
	delay := time.Duration(milliseconds) * time.Millisecond
	t.stretch(load.Plan{Name: measured, Rooms: 1024, Senders: 256, Posts: t.scaled(1000 / milliseconds), Async: true, Delay: delay})
	t.note("the most that 256 attempts in flight allow, posts/s", concurrency/delay.Seconds())
}

func crowdedRoom(t *trial, senders int) {
	t.stretch(load.Plan{Name: measured, Rooms: 1, Senders: senders, Posts: t.scaled(6000 / senders)})
}

func manyRooms(t *trial, rooms int) {
	t.stretch(load.Plan{Name: measured, Rooms: t.scaled(rooms), Senders: 256, Posts: 2, Async: true})
}

func topologies(t *trial, senders int) {
	plan := load.Plan{Name: measured, Rooms: 4 * senders, Senders: senders, Posts: t.scaled(16_000 / (4 * senders))}
	for _, c := range []struct {
		name     string
		valkey   func(*rig.Rig) string
		replicas int
	}{
		{"single server", singleServer, 1},
		{"two replicas", singleServer, 2},
		{"Sentinel", (*rig.Rig).Sentinel, 1},
		{"Cluster", (*rig.Rig).Cluster, 1},
	} {
		t.Apart(func(r *rig.Rig) {
			inner, url := &trial{Rig: r}, c.valkey(r)
			var addrs []string
			for range c.replicas {
				addrs = append(addrs, r.Postern(rig.Options{Valkey: url}).Addr)
			}
			inner.warm(plan, addrs...)
			d := inner.deliver(plan, addrs...)
			t.note(c.name+", posts/s", d.rate())
			t.noteLatency(c.name+", reply", d.Latencies)
		})
	}
}

func singleServer(r *rig.Rig) string { return r.Valkey().URL() }

// backendCalls counts the requests other than posts, over ten seconds in 50 rooms of ten.
func backendCalls(t *trial, perSecond int) {
	const rooms, members, seconds = 50, 10, 10
	p, v := t.postern(rig.Options{FanOut: true})
	spent, plan := t.meter(p, v), asyncTeams(measured, rooms, members, t.scaled(perSecond*seconds))
	plan.Pause = time.Second / time.Duration(perSecond)
	d := t.deliver(plan, p.Addr)
	p.AwaitRows(plan.Total() * members)
	posts := float64(plan.Total())
	t.note("attempts a post", float64(t.Backend.Posts.Load())/posts)
	t.note("member lists a post", float64(t.Backend.Rosters.Load())/posts)
	t.note("identity checks a post", float64(t.Backend.Identities.Load())/posts)
	t.note("probes a post", float64(t.Backend.Pings.Load())/posts)
	spent("post, with its rows", posts)
	t.Check(d.AuditInboxes(p.Inbox))
}
