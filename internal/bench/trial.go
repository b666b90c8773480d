package main

import (
	"fmt"
	"log"
	"time"

	"github.com/postern/postern/internal/bench/load"
	"github.com/postern/postern/internal/bench/rig"
)

const megabyte = 1e6

// trial is one measurement in progress, on servers of its own.
type trial struct {
	*rig.Rig

	scale   float64
	figures []figure
}

// figure is a measured value. Its name ends with its unit.
type figure struct {
	name  string
	value float64
}

// attempt runs a trial, and returns the figures that it had noted when it ended.
func (o options) attempt(title string, measure func(*trial)) ([]figure, error) {
	t, start := &trial{scale: o.scale}, time.Now()
	log.Println(title)
	err := rig.Run(o.paths, func(r *rig.Rig) {
		t.Rig = r
		measure(t)
	})
	if err != nil {
		log.Println("  FAILED:", err)
	}
	log.Printf("  took %.0f s", time.Since(start).Seconds())
	return t.figures, err
}

func (t *trial) note(name string, value float64) {
	log.Printf("  %s: %s", name, number(value))
	t.figures = append(t.figures, figure{name, value})
}

func (t *trial) noteTime(name string, d time.Duration) { t.note(name+", ms", d.Seconds()*1e3) }

func (t *trial) noteLatency(name string, l load.Latencies) {
	t.noteTime(name+", median", l.Quantile(.5))
	t.noteTime(name+", p99", l.Quantile(.99))
}

// scaled applies -scale to a length.
func (t *trial) scaled(n int) int { return max(int(float64(n)*t.scale), 1) }

// postern starts a replica on a single Valkey.
func (t *trial) postern(o rig.Options) (*rig.Postern, *rig.Valkey) {
	v := t.Valkey()
	o.Valkey = v.URL()
	return t.Postern(o), v
}

// delivery is a plan that has been sent, and has passed its audit.
type delivery struct {
	*load.Run
	load.Sent

	took time.Duration // until the last post was both stored and answered
}

func (d delivery) rate() float64 { return float64(d.Total()) / d.took.Seconds() }

func (t *trial) deliver(plan load.Plan, addrs ...string) delivery {
	run := t.Backend.Expect(plan)
	sent, err := run.Send(addrs...)
	t.Check(err)
	audit := run.Await()
	t.Check(audit.Err())
	if sent.Retries+audit.Resent > 0 {
		log.Printf("  %s: senders retried %d times, and the backend saw %d keys again", plan.Name, sent.Retries, audit.Resent)
	}
	return delivery{run, sent, max(audit.Last.Sub(sent.Start), sent.End.Sub(sent.Start))}
}

// warm sends a tenth of a plan, in other rooms, so that connections are open and Node has compiled its code.
func (t *trial) warm(plan load.Plan, addrs ...string) delivery {
	plan.Name, plan.Posts = "warm"+plan.Name, max(plan.Posts/10, 1)
	return t.deliver(plan, addrs...)
}

func (t *trial) noteDelivery(d delivery) {
	t.note(postRate, d.rate())
	t.noteLatency("reply", d.Latencies)
}

// meter starts counting what Postern and Valkey spend. The function that it returns
// notes that, divided among so many units of work.
func (t *trial) meter(p *rig.Postern, v *rig.Valkey) func(unit string, count float64) {
	commands, postern, valkey := v.Commands(), p.CPU(), v.CPU()
	return func(unit string, count float64) {
		t.note("Postern's CPU, µs a "+unit, float64((p.CPU()-postern).Microseconds())/count)
		t.note("Valkey's CPU, µs a "+unit, float64((v.CPU()-valkey).Microseconds())/count)
		t.note("Valkey commands a "+unit, (v.Commands()-commands)/count)
	}
}

// awaitRows waits until each member of a run has the rows of so many posts, and Postern has written total
// rows in all. A scrape is dear, so that comes only once a few inboxes are complete.
func (t *trial) awaitRows(p *rig.Postern, run *load.Run, posts, total int) {
	members := run.Members(run.Rooms - 1)
	for _, i := range []int{0, len(members) / 2, len(members) - 1} {
		t.Check(load.Retry(func() error {
			rows, err := p.Inbox(run.User(members[i]))
			if err == nil && len(rows) < posts {
				return fmt.Errorf("%s has %d rows of %d", run.User(members[i]), len(rows), posts)
			}
			return err
		}))
	}
	p.AwaitRows(total)
}

// sockets opens n sockets, so many at a time, which stay open until the trial ends.
func (t *trial) sockets(n, atOnce int, dial func(i int) (*load.Socket, error)) []*load.Socket {
	sockets := make([]*load.Socket, n)
	t.Cleanup(func() { closeAll(sockets) })
	t.Check(load.Each(n, atOnce, func(i int) (err error) {
		sockets[i], err = dial(i)
		return err
	}))
	return sockets
}

func closeAll(sockets []*load.Socket) {
	for _, s := range sockets {
		if s != nil {
			s.Close()
		}
	}
}

// hold leaves sockets idle for as long as Postern's heartbeat, and checks that each stays open.
func (t *trial) hold(sockets []*load.Socket) (seconds float64) {
	const heartbeat = 10 * time.Second
	time.Sleep(heartbeat)
	for _, s := range sockets {
		if !s.Open() {
			t.Check(fmt.Errorf("a socket closed within %s", heartbeat))
		}
	}
	return heartbeat.Seconds()
}

// timed calls do n times, one after another, with a pause before each.
func timed(n int, pause time.Duration, do func(i int)) (l load.Latencies) {
	for i := range n {
		time.Sleep(pause)
		start := time.Now()
		do(i)
		l = append(l, time.Since(start))
	}
	return l
}
