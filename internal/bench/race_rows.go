package main

import (
	"time"

	"github.com/postern/postern/internal/bench/load"
	"github.com/postern/postern/internal/bench/rig"
)

const (
	teams, teamSize = 64, 100
	bigRoom         = 10_000
	bigRoomPosts    = 5
	// bigRoomPause makes each post a lone one: Postern lists a room's members at most four times a second.
	bigRoomPause = 300 * time.Millisecond
	idleSockets  = 10_000
)

func asyncTeams(name string, rooms, members, posts int) load.Plan {
	plan := load.Teams(name, rooms, members, posts)
	plan.Async = true
	return plan
}

// warmTeams has users of its own, so that the inboxes that count start empty.
func warmTeams() load.Plan { return asyncTeams("warm", teams, teamSize, 2) }

func (t *trial) fanOut() load.Plan { return asyncTeams(measured, teams, teamSize, t.scaled(60)) }

// warmFanOut returns how many rows it caused.
func (t *trial) warmFanOut(p *rig.Postern) int {
	rows := t.deliver(warmTeams(), p.Addr).Total() * teamSize
	p.AwaitRows(rows)
	return rows
}

// weigher weighs Valkey now. The function that it returns notes what it has gained, divided among rows.
func (t *trial) weigher(v *rig.Valkey) func(rows int) {
	v.SkipAnHour()
	before := v.Memory()
	return func(rows int) {
		t.note(rowBytes, (v.Memory()-before)/float64(rows))
		v.SkipAnHour()
		t.note(lastingBytes, (v.Memory()-before)/float64(rows))
	}
}

func fanOutOnPostern(t *trial) {
	p, v := t.postern(rig.Options{FanOut: true})
	warmed, rows := t.warmFanOut(p), t.fanOut().Total()*teamSize
	weigh, spent := t.weigher(v), t.meter(p, v)
	d := t.deliver(t.fanOut(), p.Addr)
	t.awaitRows(p, d.Run, d.Posts, warmed+rows)
	t.note(rowRate, float64(rows)/time.Since(d.Start).Seconds())
	spent("row", float64(rows))
	weigh(rows)
	t.Check(d.AuditInboxes(p.Inbox))
}

// broadcast sends a plan through Centrifugo, with a sender for each room.
func (t *trial) broadcast(plan load.Plan, addr string) (run *load.Run, took time.Duration) {
	run = t.Backend.Expect(plan)
	c, start := run.Centrifugo(addr), time.Now()
	t.Check(load.Each(run.Rooms, run.Rooms, func(room int) (err error) {
		for number := 0; number < run.Posts && err == nil; number++ {
			err = c.Broadcast(room, number)
		}
		return err
	}))
	return run, time.Since(start)
}

func fanOutOnCentrifugo(t *trial) {
	v := t.Valkey()
	addr, rows := t.Centrifugo(v).Addr, t.fanOut().Total()*teamSize
	t.broadcast(warmTeams(), addr)
	weigh := t.weigher(v)
	run, took := t.broadcast(t.fanOut(), addr)
	t.note(rowRate, float64(rows)/took.Seconds())
	weigh(rows)
	t.Check(run.AuditInboxes(run.Centrifugo(addr).Inbox))
}

func bigRoomOnPostern(t *trial) {
	p, v := t.postern(rig.Options{FanOut: true})
	warmed, before := t.warmFanOut(p), v.Memory()
	run := t.Backend.Expect(asyncTeams(measured, 1, bigRoom, t.scaled(bigRoomPosts)))
	sender := run.Sender(p.Addr)
	defer sender.Close()
	t.note(bigRoomTime, 1e3*timed(run.Posts, bigRoomPause, func(i int) {
		t.Check(sender.Post(0, i))
		t.awaitRows(p, run, i+1, warmed+(i+1)*bigRoom)
	}).Quantile(.5).Seconds())
	t.Check(run.Await().Err())
	written := v.Memory()
	t.Check(run.AuditInboxes(p.Inbox))
	t.note("Valkey bytes an inbox, with these rows", (written-before)/bigRoom)
	t.note("Valkey bytes an identity", (v.Memory()-written)/bigRoom)
}

func bigRoomOnCentrifugo(t *trial) {
	addr := t.Centrifugo(t.Valkey()).Addr
	t.broadcast(warmTeams(), addr)
	run := t.Backend.Expect(load.Teams(measured, 1, bigRoom, t.scaled(bigRoomPosts)))
	c := run.Centrifugo(addr)
	t.note(bigRoomTime, 1e3*timed(run.Posts, bigRoomPause, func(i int) { t.Check(c.Broadcast(0, i)) }).Quantile(.5).Seconds())
	t.Check(run.AuditInboxes(c.Inbox))
}

func socketsOnPostern(t *trial) {
	p, _ := t.postern(rig.Options{FanOut: true})
	users := load.Plan{Users: "u"}
	t.weighSockets(p.Process, func(i int) (*load.Socket, error) { return load.DialPostern(p.Addr, users.User(i)) })
}

func socketsOnCentrifugo(t *trial) {
	c := t.Centrifugo(t.Valkey())
	t.weighSockets(c, func(int) (*load.Socket, error) { return load.DialCentrifugo(c.Addr) })
}

func (t *trial) weighSockets(server *rig.Process, dial func(int) (*load.Socket, error)) {
	time.Sleep(time.Second / 2) // for start-up to end
	before, count := server.RSS(), t.scaled(idleSockets)
	t.hold(t.sockets(count, 16, dial))
	t.note(socketBytes, (server.RSS()-before)/float64(count))
}
