package main

import (
	"time"

	"github.com/postern/postern/internal/bench/load"
	"github.com/postern/postern/internal/bench/rig"
)

// outage returns a plan of ten posts in each room and a hundred for each sender, and takes the backend
// down. The senders have been seen before that, as they must be to post in an outage.
func (t *trial) outage(p *rig.Postern, posts int) *load.Run {
	run := t.Backend.Expect(load.Plan{Name: measured, Rooms: t.scaled(posts / 10), Senders: t.scaled(posts / 100), Posts: 10, Connections: 256, Async: true})
	t.Check(load.Each(run.Senders, 32, func(i int) error {
		_, err := p.Inbox(run.User(i))
		return err
	}))
	t.Backend.Down.Store(true)
	p.AwaitOutage()
	return run
}

func (t *trial) queue(run *load.Run, p *rig.Postern) load.Sent {
	sent, err := run.Send(p.Addr)
	t.Check(err)
	return sent
}

func drain(t *trial, posts int) {
	p, v := t.postern(rig.Options{})
	run := t.outage(p, posts)
	posts = run.Total()
	before := v.Memory()
	sent := t.queue(run, p)
	t.note("queueing, posts/s", float64(posts)/sent.End.Sub(sent.Start).Seconds())
	t.noteLatency("queueing, reply", sent.Latencies)
	t.note("queueing, Postern's peak RSS, MB", p.PeakRSS()/megabyte)
	t.note("Valkey bytes a queued post", (v.Memory()-before)/float64(posts))

	spent := t.meter(p, v)
	time.Sleep(3 * time.Second)
	spent("second of waiting", 3)

	start := time.Now()
	t.Backend.Down.Store(false)
	audit := run.Await()
	t.Check(audit.Err())
	t.note("draining, s", audit.Last.Sub(start).Seconds())
	t.note("draining, posts/s", float64(posts)/audit.Last.Sub(start).Seconds())
	t.note("draining, Postern's peak RSS, MB", p.PeakRSS()/megabyte)
	p.AwaitEnded(posts)
	t.note("Valkey bytes a post, once drained", (v.Memory()-before)/float64(posts))
}

// startUp times from exec to a /readyz that passes.
func startUp(t *trial, posts int) {
	v := t.Valkey()
	for _, c := range []struct {
		name string
		rig.Options
	}{{"on a running Valkey", rig.Options{Valkey: v.URL()}}, {"with its own Valkey", rig.Options{}}} {
		t.Backend.Down.Store(false)
		var p *rig.Postern
		start := func(int) { p = t.Postern(c.Options) }
		t.noteTime(c.name+", empty", timed(1, 0, start)[0])
		run := t.outage(p, posts)
		t.queue(run, p)
		p.Stop()
		t.noteTime(c.name+", with the backlog", timed(1, 0, start)[0])
		p.AwaitDepth(run.Total())
		p.Stop()
	}
}
