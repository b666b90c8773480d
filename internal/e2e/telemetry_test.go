package e2e

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/chat"
)

// A collector is an OTLP/HTTP receiver.
type collector struct {
	env   []string // for the Postern that is to export to it
	mu    sync.Mutex
	spans []*tracepb.Span
	raw   strings.Builder
}

func startCollector(t *testing.T) *collector {
	t.Helper()
	c := &collector{}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var data tracepb.TracesData // an export request on the wire
		body, err := io.ReadAll(r.Body)
		if err != nil || proto.Unmarshal(body, &data) != nil {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.raw.Write(body)
		for _, resource := range data.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				c.spans = append(c.spans, scope.GetSpans()...)
			}
		}
	}))
	t.Cleanup(receiver.Close)
	c.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.URL, "OTEL_BSP_SCHEDULE_DELAY=20"}
	return c
}

// tree lists a trace's spans as "parent > child", sorted. names has the spans that are not Postern's, and gains the rest.
func (c *collector) tree(traceID string, names map[string]string) (edges []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.spans {
		names[hex.EncodeToString(s.GetSpanId())] = s.GetName()
	}
	for _, s := range c.spans {
		if hex.EncodeToString(s.GetTraceId()) == traceID {
			edges = append(edges, names[hex.EncodeToString(s.GetParentSpanId())]+" > "+s.GetName())
		}
	}
	slices.Sort(edges)
	return edges
}

func (c *collector) text() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.raw.String()
}

func TestOnePostIsOneTraceAcrossASIGKILL(t *testing.T) {
	t.Parallel()
	const traceID, callerSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	traced, names := header("Traceparent", "00-"+traceID+"-"+callerSpan+"-01"), map[string]string{callerSpan: "caller"}
	c, w := startCollector(t), newWorld(t)
	w.addProcess("", c.env...)
	w.chat.SetMembers("ops", "alice", "bob")
	alice, bob := w.as("alice").signIn(), w.as("bob")
	w.chat.Stop()
	w.awaitMetric(0, "postern_backend_up")
	alice.enqueue("ops", "hello", traced)
	tree := func() []string { return c.tree(traceID, names) }
	eventuallyEqual(t, "the trace", tree, []string{"caller > accept"})

	must(t, w.process.Restart(t.Context()))
	parents := make(chan string, 2)
	w.chat.OnPost(func(p chat.Post) chat.Fault {
		if parents <- p.Request.Header.Get("Traceparent"); len(parents) == 1 {
			return chat.Fault{Status: 429}
		}
		return chat.Fault{}
	})
	must(t, w.chat.Start())
	cursor := bob.awaitRows(1)[0].Cursor
	bob.get(api+"/inbox", traced).expect(200)
	bob.acknowledge("phone", cursor)
	must(t, w.process.Terminate(t.Context()))

	equal(t, "the trace", tree(), []string{
		"accept > fanout", "accept > forward", "accept > forward", "accept > queue", "accept > queue",
		"caller > accept", "fanout > hint", "fanout > inbox.append",
	})
	parent := strings.Split(<-parents, "-")
	equal(t, "the backend's parent", []string{parent[1], names[parent[2]]}, []string{traceID, "forward"})
	for _, want := range []string{"inbox.sync", "inbox.ack", "/api/rooms/{room}/messages", "messaging.message.id"} {
		if !strings.Contains(c.text(), want) {
			t.Errorf("no span has %q", want)
		}
	}
}

func TestMetricsCountEachStage(t *testing.T) {
	t.Parallel()
	w := start(t, noHeartbeat)
	w.chat.SetMembers("ops", "alice", "bob", "carol")
	alice, bob := w.as("alice"), w.as("bob")
	session := bob.live()
	session.next()
	arrived, release := w.gatePosts()
	alice.enqueue("ops", "one")
	<-arrived
	w.awaitMetric(1, "postern_outbox_depth")
	eventually(t, "the outbox has an age", func() bool { return w.metric("postern_outbox_age_seconds") > 0 })
	release()
	session.next()
	bob.expectPage("", "", "m1")

	for name, want := range map[string]float64{
		"outbox_depth": 0, "outbox_age_seconds": 0, "posts_total": 1, "attempts_total": 1, "posts_ended_total": 1, "backend_up": 1, "valkey_up": 1,
		"delivery_lag_seconds_count": 1, "fanout_lag_seconds_count": 1, "inbox_rows_total": 3, "hint_attempts_total": 1, "hint_failures_total": 0,
		"presence_leases": 1, "presence_false_online_total": 0, "presence_false_offline_total": 0, "sync_size_sum": 1,
	} {
		w.awaitMetric(want, "postern_"+name)
		if !strings.Contains(w.admin("GET", "/metrics", "").body, "\npostern_"+name) {
			t.Errorf("there is no postern_%s", name)
		}
	}
	eventually(t, "inserts are timed", func() bool { return w.metric("postern_inbox_insert_seconds_count") > 0 })
	equal(t, "acknowledgements, of which a hint is none", w.metric("postern_ack_lag_seconds_count"), 0)
}

func TestAMalformedResourceAttributeDoesNotStopStartUp(t *testing.T) {
	t.Parallel()
	postern := newWorld(t).addProcess("", "OTEL_RESOURCE_ATTRIBUTES=site=LIS,")
	postern.as("ana").post("ops", "hello").expect(201)
	expectLines(t, postern.logs(), "OTEL_RESOURCE_ATTRIBUTES is ignored")
}
