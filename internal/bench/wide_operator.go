package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/postern/postern/internal/bench/load"
	"github.com/postern/postern/internal/bench/rig"
)

// operate times what an operator does while a backlog waits.
func operate(t *trial, posts int) {
	const repeats = 5
	p, _ := t.postern(rig.Options{FanOut: true})
	// Another backend's rooms are unknown to this one, which refuses their posts.
	refused := new(load.Backend).Expect(load.Plan{Name: "refused", Users: "x", Rooms: 20, Senders: 20, Posts: 10, Async: true})
	t.queue(refused, p)
	p.AwaitFailed(refused.Total())
	run := t.outage(p, posts)
	t.queue(run, p)
	queued, failed := t.listed(p, "queued", repeats), t.listed(p, "failed", 2*repeats)
	// Each repeat has a subject of its own, so that none finds its work done.
	fill := func(template string, i int) string {
		return strings.NewReplacer("ID", queued[i].ID, "FAILED", failed[i].ID, "OTHER", failed[repeats+i].ID,
			"ROOM", run.Room(i), "USER", run.User(i), "KEY", run.Room(i)+"-0").Replace(template)
	}
	for _, page := range []string{
		"/", "/api/status", "/api/pulse", "/api/posts?list=queued", "/api/posts?list=queued&sender=USER",
		"/api/posts?list=failed", "/api/posts/ID", "/api/find?user=USER&room=ROOM", "/metrics",
	} {
		t.noteTime("`GET "+page+"`", timed(repeats, 0, func(i int) { p.Get(fill(page, i)) }).Quantile(.5))
	}
	for _, command := range []string{
		"token", "status", "list queued", "list queued --room ROOM", "list queued --sender USER", "list stuck", "list failed",
		"explain ID", "explain --user USER --room ROOM --key KEY", "explain --user USER --room ROOM",
		"pause ROOM", "resume ROOM", "pause --all", "resume --all",
		"discard ID", "retry FAILED", "mark-delivered OTHER", "retry --all failed",
		"erase --user USER", "erase --room ROOM", "erase --room ROOM --yes", "erase --user USER --yes",
	} {
		t.noteTime("`"+command+"`", timed(repeats, 0, func(i int) { p.Command(strings.Fields(fill(command, i))...) }).Quantile(.5))
	}
}

// listed returns the first posts on one of the operator's lists.
func (t *trial) listed(p *rig.Postern, list string, count int) []struct{ ID string } {
	var page struct{ Posts []struct{ ID string } }
	t.Check(json.Unmarshal(p.Get("/api/posts?list="+list), &page))
	if len(page.Posts) < count {
		t.Check(fmt.Errorf("only %d posts are listed as %s", len(page.Posts), list))
	}
	return page.Posts
}
