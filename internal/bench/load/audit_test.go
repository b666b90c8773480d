package load

import (
	"bytes"
	"net"
	"testing"
	"time"
)

func TestTheLedgerCountsEachKindOfFault(t *testing.T) {
	type post struct {
		number int
		key    string
	}
	for name, c := range map[string]struct {
		posts []post
		want  Audit
	}{
		"clean":            {[]post{{0, "a"}, {1, "b"}, {2, "c"}}, Audit{}},
		"lost":             {[]post{{0, "a"}, {2, "c"}}, Audit{Lost: 1}},
		"reordered":        {[]post{{0, "a"}, {2, "c"}, {1, "b"}}, Audit{Reordered: 1}},
		"under a new key":  {[]post{{0, "a"}, {1, "b"}, {1, "x"}, {2, "c"}}, Audit{Doubled: 1}},
		"twice, keyless":   {[]post{{0, ""}, {0, ""}, {1, ""}, {2, ""}}, Audit{Doubled: 1}},
		"under its key":    {[]post{{0, "a"}, {0, "a"}, {1, "b"}, {2, "c"}}, Audit{Resent: 1}},
		"outside the plan": {[]post{{0, "a"}, {1, "b"}, {2, "c"}, {3, "d"}}, Audit{Damaged: 1}},
	} {
		run := new(Backend).Expect(Plan{Name: "t", Rooms: 1, Senders: 1, Posts: 3})
		for _, p := range c.posts {
			run.store(0, "u0", []byte(p.key), run.appendBody(nil, 0, p.number))
		}
		got := run.Audit()
		if got.Last = (time.Time{}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestTheLedgerRefusesAPostThatWasChanged(t *testing.T) {
	run := new(Backend).Expect(Plan{Name: "t", Rooms: 2, Senders: 2, Posts: 1})
	body := run.appendBody(nil, 0, 0)
	run.store(1, "u0", nil, body)
	run.store(0, "u1", nil, body)
	run.store(0, "u0", nil, body[:len(body)-3])
	run.store(0, "u0", nil, bytes.Replace(body, []byte("xxx"), []byte("xyx"), 1))
	if got := run.Audit(); got != (Audit{Lost: 2, Damaged: 4}) {
		t.Errorf("got %+v", got)
	}
}

func TestTheInboxAuditCountsEachKindOfFault(t *testing.T) {
	run := new(Backend).Expect(Teams("t", 1, 1, 2))
	for number := range 2 {
		run.store(0, "t0", nil, run.appendBody(nil, 0, number))
	}
	first, second := Row{Room: "t-r0", EventID: "m1"}, Row{Room: "t-r0", EventID: "m2"}
	for want, rows := range map[Audit][]Row{
		{}:             {first, second},
		{Lost: 1}:      {second},
		{Doubled: 1}:   {first, second, first},
		{Reordered: 1}: {second, first},
		{Damaged: 1}:   {first, second, {Room: "elsewhere", EventID: "m1"}},
	} {
		var got Audit
		run.compare(&got, []int{0}, rows)
		err := run.AuditInboxes(func(string) ([]Row, error) { return rows, nil })
		if got != want || (err == nil) != (want == Audit{}) {
			t.Errorf("%v: got %+v and %v, want %+v", rows, got, err, want)
		}
	}
}

func TestAPlanSentStraightToTheBackendIsClean(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var backend Backend
	go backend.Serve(listener)
	for _, plan := range []Plan{
		{Name: "rooms", Rooms: 12, Senders: 5, Connections: 3, Posts: 4},
		{Name: "crowd", Rooms: 1, Senders: 12, Posts: 4, Size: 1 << 16},
	} {
		run := backend.Expect(plan)
		sent, err := run.Send(listener.Addr().String())
		if audit := run.Audit(); err != nil || audit.Err() != nil || len(sent.Latencies) != 48 {
			t.Errorf("%s: %v, %+v, %d answers", plan.Name, err, audit, len(sent.Latencies))
		}
	}
}
