package main

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/bench/load"
	"github.com/postern/postern/internal/bench/rig"
)

// online gives each of n users of a plan a socket.
func (t *trial) online(p *rig.Postern, plan load.Plan, n int) []*load.Socket {
	return t.sockets(n, 32, func(i int) (*load.Socket, error) { return load.DialPostern(p.Addr, plan.User(i)) })
}

// postToHint posts once to each of some rooms of one member, at most a hundred times a second, and times the hints.
func (t *trial) postToHint(p *rig.Postern, run *load.Run, number int, sockets []*load.Socket) (hinted, replied load.Latencies) {
	sender := run.Sender(p.Addr)
	defer sender.Close()
	for room := range run.Rooms {
		time.Sleep(10 * time.Millisecond)
		start := time.Now()
		t.Check(sender.Post(room, number))
		at, err := sockets[room].Hint()
		t.Check(err)
		hinted = append(hinted, at.Sub(start))
	}
	return hinted, sender.Latencies
}

func hints(t *trial, count int) {
	p, _ := t.postern(rig.Options{FanOut: true})
	run := t.Backend.Expect(load.Teams(measured, t.scaled(700), 1, 1)) // long enough for heartbeats to begin
	sockets := t.online(p, run.Plan, count)
	hinted, _ := t.postToHint(p, run, 0, sockets)
	t.noteLatency("post to hint", hinted)

	everyone := load.Teams("everyone", 1, count, 1)
	everyone.Users = run.Users
	d := t.deliver(everyone, p.Addr)
	hinted = nil
	for _, s := range sockets {
		at, err := s.Hint()
		t.Check(err)
		hinted = append(hinted, at.Sub(d.Start))
	}
	t.noteTime("one post to them all, median hint", hinted.Quantile(.5))
	t.noteTime("one post to them all, last hint", hinted.Quantile(1))
	t.Check(run.Await().Err())
	t.Check(run.AuditInboxes(p.Inbox))
}

// reconnect drops every socket, and has each come back at once and with no jitter.
func reconnect(t *trial, count int) {
	p, _ := t.postern(rig.Options{FanOut: true})
	users := load.Plan{Users: "u"}
	closeAll(t.online(p, users, count))
	var dials atomic.Int64
	waited, start := make(load.Latencies, count), time.Now()
	t.sockets(count, count, func(i int) (s *load.Socket, err error) {
		err = load.Retry(func() error {
			dials.Add(1)
			s, err = load.DialPostern(p.Addr, users.User(i))
			return err
		})
		waited[i] = time.Since(start)
		return s, err
	})
	t.noteTime("half have their cursor", waited.Quantile(.5))
	t.noteTime("all have their cursor", waited.Quantile(1))
	t.note("dials that failed", float64(int(dials.Load())-count))
	t.note("Postern's peak RSS, MB", p.PeakRSS()/megabyte)
}

// bigNeighbour times quiet rooms alone, and then beside a room that gets a post as soon as its last has fanned out.
func bigNeighbour(t *trial, members int) {
	rooms := t.scaled(300)
	p, _ := t.postern(rig.Options{FanOut: true})
	quiet := t.Backend.Expect(load.Teams("quiet", rooms, 1, 2))
	sockets := t.online(p, quiet.Plan, rooms)
	hinted, replied := t.postToHint(p, quiet, 0, sockets)
	t.noteLatency("alone, reply", replied)
	t.noteLatency("alone, hint", hinted)

	busy := t.Backend.Expect(asyncTeams("busy", 1, members, 1000))
	watcher := t.online(p, busy.Plan, 1)[0]
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var (
		group errgroup.Group
		posts int
	)
	group.Go(func() (err error) {
		sender := busy.Sender(p.Addr)
		defer sender.Close()
		for ; posts < busy.Posts && ctx.Err() == nil && err == nil; posts++ {
			if err = sender.Post(0, posts); err == nil {
				_, err = watcher.Hint()
			}
		}
		return err
	})
	start := time.Now()
	hinted, replied = t.postToHint(p, quiet, 1, sockets)
	stop()
	t.Check(group.Wait())
	p.AwaitRows(quiet.Total() + posts*members)
	t.note("the busy room, rows/s", float64(posts*members)/time.Since(start).Seconds())
	t.noteLatency("beside it, reply", replied)
	t.noteLatency("beside it, hint", hinted)
	t.Check(quiet.Await().Err())
	t.Check(quiet.AuditInboxes(p.Inbox))
	t.Check(busy.AuditInboxes(p.Inbox))
}

func syncPages(t *trial, count int) {
	const rooms = 100
	p, _ := t.postern(rig.Options{FanOut: true})
	d := t.deliver(load.Plan{Name: measured, Rooms: rooms, Senders: rooms, Posts: count / rooms, Async: true,
		Members: func(int) []int { return []int{0} }}, p.Addr)
	p.AwaitRows(count)
	t.Check(d.AuditInboxes(p.Inbox))
	rows, err := p.Inbox(d.User(0))
	t.Check(err)
	for _, c := range []struct {
		name, after string
		limit       int
	}{
		{"100 rows from the start", "", 100},
		{"100 rows from the middle", rows[count/2].Cursor, 100},
		{"1,000 rows from the start", "", 1000},
		{"no new rows", rows[count-1].Cursor, 100},
	} {
		t.noteTime(c.name+", median", timed(200, 0, func(int) {
			_, err := load.Page(p.Addr, d.User(0), c.after, c.limit)
			t.Check(err)
		}).Quantile(.5))
	}
}

func idle(t *trial, count int) {
	p, v := t.postern(rig.Options{FanOut: true})
	spent, probes := t.meter(p, v), t.Backend.Pings.Load()
	time.Sleep(5 * time.Second)
	spent("second, no sockets", 5)
	t.note("probes a second", float64(t.Backend.Pings.Load()-probes)/5)
	t.note("Postern's RSS, no sockets, MB", p.RSS()/megabyte)

	before := v.Memory()
	sockets := t.online(p, load.Plan{Users: "u"}, count)
	time.Sleep(5 * time.Second) // the first heartbeats come after half the usual pause
	spent = t.meter(p, v)
	spent("second", t.hold(sockets))
	t.note("Valkey bytes a socket, with its identity", (v.Memory()-before)/float64(count))
	t.note("Postern's RSS, MB", p.RSS()/megabyte)
}
