package main

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/postern/postern/internal/bench/load"
	"github.com/postern/postern/internal/bench/rig"
)

// measured names the plans that count. Its length makes keys of about 16 bytes and room ids of about 13.
const measured = "measured"

func (t *trial) async() load.Plan {
	return load.Plan{Name: measured, Rooms: 1024, Senders: 256, Posts: t.scaled(30), Async: true}
}

func (t *trial) wait() load.Plan {
	return load.Plan{Name: measured, Rooms: 1024, Senders: 256, Posts: t.scaled(15)}
}

func (t *trial) serial() load.Plan {
	return load.Plan{Name: measured, Rooms: 1, Senders: 1, Posts: t.scaled(800)}
}

func (t *trial) throughput(plan load.Plan, addr string) (posts int) {
	warmed := t.warm(plan, addr)
	t.noteDelivery(t.deliver(plan, addr))
	return warmed.Total() + plan.Total()
}

func onPostern(t *trial, plan load.Plan) {
	p, _ := t.postern(rig.Options{})
	t.throughput(plan, p.Addr)
}

func onRestate(t *trial, plan load.Plan) {
	plan.Path = rig.RestatePath
	t.throughput(plan, t.Restate())
}

func asyncOnPostern(t *trial) {
	plan := t.async()
	p, v := t.postern(rig.Options{})
	warmed := t.warm(plan, p.Addr)
	p.AwaitEnded(warmed.Total())
	before, spent := v.Memory(), t.meter(p, v)
	t.noteDelivery(t.deliver(plan, p.Addr))
	p.AwaitEnded(warmed.Total() + plan.Total())
	spent("post", float64(plan.Total()))
	t.note(recordBytes, (v.Memory()-before)/float64(plan.Total()))
	t.note("Postern's peak RSS, MB", p.PeakRSS()/megabyte)
}

func asyncTraced(t *trial) {
	var collector load.Collector
	p, _ := t.postern(rig.Options{Collector: t.Serve(collector.Serve)})
	posts := t.throughput(t.async(), p.Addr)
	p.Stop() // it exports what is left
	received, dropped := 0, 0
	for _, stage := range []string{"accept", "queue", "forward"} {
		received, dropped = received+collector.Spans(stage), dropped+max(posts-collector.Spans(stage), 0)
	}
	t.note("spans received", float64(received))
	t.note(droppedSpans, float64(dropped))
}

func passThroughPostern(t *trial) {
	p, _ := t.postern(rig.Options{})
	t.passThrough(p.Addr)
}

func (t *trial) passThrough(addr string) {
	t.wrk(addr, 1)
	t.note(requestRate, t.wrk(addr, t.scaled(4)))
}

// wrk returns the rate of requests, having checked that each reached the backend and succeeded.
func (t *trial) wrk(addr string, seconds int) float64 {
	before := t.Backend.Pings.Load()
	output, err := exec.Command("wrk", "--threads=1", "--connections=64", fmt.Sprintf("--duration=%ds", seconds),
		"--header=Authorization: Bearer tok-u0", "http://"+addr+"/api/ping").CombinedOutput()
	t.Check(err)
	report, answered := string(output), int64(0)
	for line := range strings.Lines(report) {
		if strings.Contains(line, " requests in ") {
			_, _ = fmt.Sscan(line, &answered)
		}
	}
	if reached := t.Backend.Pings.Load() - before; answered == 0 || reached < answered ||
		strings.Contains(report, "Non-2xx") || strings.Contains(report, "Socket errors") {
		t.Check(fmt.Errorf("audit: the backend had %d requests, and wrk says:\n%s", reached, report))
	}
	return rig.Field(report, "Requests/sec")
}
