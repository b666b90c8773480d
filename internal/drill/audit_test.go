package drill

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/testbed"
)

// faultless is three posts by ann, one after another, that reached the backend, ann and bob.
func faultless() *evidence {
	e := &evidence{
		ledger:  map[string][]chat.Message{},
		inboxes: map[string][]row{},
		members: func(string) []string { return []string{"ann", "bob"} },
	}
	for i := range 3 {
		event := fmt.Sprint("m", i)
		e.posts = append(e.posts, &post{
			room: "ops", user: "ann", id: fmt.Sprint("id", i), sent: int64(2*i + 1), accepted: int64(2*i + 2),
			receipt: receipt{State: delivered, EventID: event},
		})
		e.ledger["ops"] = append(e.ledger["ops"], chat.Message{ID: event, User: "ann", Text: fmt.Sprint("post ", i)})
		for _, user := range e.members("ops") {
			e.inboxes[user] = append(e.inboxes[user], row{Type: "message", Room: "ops", Sender: "ann", EventID: event})
		}
	}
	return e
}

func (e *evidence) unstore() { e.ledger["ops"] = e.ledger["ops"][1:] }

func (e *evidence) unlist() {
	for user, rows := range e.inboxes {
		e.inboxes[user] = rows[1:]
	}
}

func (e *evidence) notify(state string) {
	e.inboxes["ann"] = append(e.inboxes["ann"], row{Type: "message." + state, ID: "id0"})
}

func (e *evidence) end(state string) {
	e.posts[0].receipt = receipt{State: state}
	e.unlist()
	e.notify(state)
}

func (e *evidence) storeAgain() {
	e.ledger["ops"] = append(e.ledger["ops"], chat.Message{ID: "again", User: "ann", Text: "post 0"})
}

func (e *evidence) arriveLate() {
	swap(e.ledger["ops"])
	for _, rows := range e.inboxes {
		swap(rows)
	}
}

func swap[T any](list []T) { list[0], list[1] = list[1], list[0] }

func TestAuditTellsBrokenPromisesFromKeptOnes(t *testing.T) {
	t.Parallel()
	type counts struct{ lost, doubled, reordered, missing int }
	for name, c := range map[string]struct {
		change func(*evidence) // of the first post
		want   counts
	}{
		"all is well":            {func(*evidence) {}, counts{}},
		"unknown and absent":     {func(e *evidence) { e.end(unknown); e.unstore() }, counts{}},
		"unknown and late":       {func(e *evidence) { e.end(unknown); swap(e.ledger["ops"]) }, counts{}},
		"unknown, then found":    {func(e *evidence) { e.arriveLate(); e.notify(unknown) }, counts{}},
		"overtaken by a rival":   {func(e *evidence) { e.arriveLate(); e.posts[0].accepted = 4 }, counts{}},
		"delivered but absent":   {func(e *evidence) { e.unstore(); e.unlist() }, counts{lost: 1}},
		"no receipt":             {func(e *evidence) { e.posts[0].receipt = receipt{} }, counts{lost: 1}},
		"never ended":            {func(e *evidence) { e.posts[0].receipt = receipt{State: "queued"} }, counts{lost: 1}},
		"delivered, then not":    {func(e *evidence) { e.end(unknown); e.posts[0].told = delivered }, counts{lost: 1}},
		"failed for no reason":   {func(e *evidence) { e.end(failed); e.unstore() }, counts{lost: 1}},
		"failed but stored":      {func(e *evidence) { e.end(failed) }, counts{lost: 1, doubled: 1}},
		"stored twice":           {(*evidence).storeAgain, counts{doubled: 1}},
		"unknown and twice":      {func(e *evidence) { e.end(unknown); e.storeAgain() }, counts{doubled: 1}},
		"a row twice":            {func(e *evidence) { e.inboxes["bob"] = append(e.inboxes["bob"], e.inboxes["bob"][0]) }, counts{doubled: 1}},
		"a row for a stranger":   {func(e *evidence) { e.inboxes["eve"] = e.inboxes["bob"][:1] }, counts{doubled: 1}},
		"overtaken by the next":  {(*evidence).arriveLate, counts{reordered: 1}},
		"rows out of order":      {func(e *evidence) { swap(e.inboxes["bob"]) }, counts{reordered: 1}},
		"no rows":                {(*evidence).unlist, counts{missing: 2}},
		"unknown, sender untold": {func(e *evidence) { e.posts[0].receipt.State = unknown }, counts{missing: 1}},
		"a member who read none": {func(e *evidence) { delete(e.inboxes, "bob") }, counts{missing: 3}},
	} {
		e := faultless()
		c.change(e)
		r := audit(*e)
		if got := (counts{r.Lost.Count, r.Doubled.Count, r.Reordered.Count, r.Missing.Count}); got != c.want || (r.Err() == nil) != (c.want == counts{}) {
			t.Errorf("%s: got %+v, want %+v; verdict: %v", name, got, c.want, r.Err())
		}
	}
}

func TestADrillThatProvesNothingFails(t *testing.T) {
	t.Parallel()
	for _, r := range []Report{{}, {Accepted: 10, Delivered: 4, Unknown: 6}, {Accepted: 10, Delivered: 10, Trouble: errStalled}} {
		if err := r.Err(); err == nil || r.Trouble != nil && !errors.Is(err, r.Trouble) {
			t.Errorf("%+v: the verdict is %v", r, err)
		}
	}
}

func TestTheSeedFixesThePlan(t *testing.T) {
	t.Parallel()
	deal := func(seed uint64) (dealt []string) {
		for _, f := range slices.Concat(plan(Options{Topology: testbed.Cluster, Faults: 31, Seed: seed})...) {
			dealt = append(dealt, fmt.Sprint(f.name, f.dice.Uint64()))
		}
		return dealt
	}
	if first := deal(1); len(first) != 31 || !slices.Equal(first, deal(1)) || slices.Equal(first, deal(2)) {
		t.Errorf("seed 1 gave %q, then %q; seed 2 gave %q", first, deal(1), deal(2))
	}
}
