package e2e

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/server"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/internal/testbed"
)

const (
	baseSecret = "a secret of thirty-two characters or more"
	adminToken = "the operator's token"
)

// baseConfig is what each test lays its own YAML over: mappings merge, routes merge by name, and null removes a key.
const baseConfig = `
listen: 127.0.0.1:0
admin: {listen: "127.0.0.1:0", token: "` + adminToken + `"}
shutdown_delay: 0s
log: {level: debug}
secrets: ["` + baseSecret + `"]
upstream: {probe: GET /api/ping}
identity: {request: GET /api/me, user: "json:id"}
recipients: {request: "GET /api/rooms/{room}/members", users: "json:members.#.id"}
delivery: {backoff: 10ms to 100ms, wait: 60s}
routes:
  - name: post
    match: POST /api/rooms/{room}/messages
    room: path:room
    event_id: json:id
    when_unsure: report
`

// dedupe is the YAML for a backend that deduplicates, as the world's does when start is given it.
const dedupe = `routes: [{name: post, backend_dedupe: {key: "header:Idempotency-Key", window: 24h}}]`

// A world is a backend, a private Valkey and any number of replicas, all of which end with the test.
type world struct {
	*replica // the first
	t        *testing.T
	chat     *chat.Server
	valkey   *testbed.Store
	layers   []string // of YAML, shared by all replicas
}

// start returns a world with one replica, which runs in this process.
func start(t *testing.T, layers ...string) *world {
	t.Helper()
	w := newWorld(t, layers...)
	w.addReplica()
	return w
}

// newWorld returns a world with no replica yet.
func newWorld(t *testing.T, layers ...string) *world {
	t.Helper()
	return newWorldOn(t, testbed.Valkey(t), layers...)
}

// newWorldOn is newWorld on any Valkey. With nil, Postern runs its own.
func newWorldOn(t *testing.T, valkey *testbed.Store, layers ...string) *world {
	t.Helper()
	w := &world{t: t, valkey: valkey, chat: chat.Serve(t, chat.Options{Dedupe: slices.Contains(layers, dedupe)})}
	w.layers = []string{baseConfig, fmt.Sprintf("upstream: {url: %q}", w.chat.URL())}
	if valkey != nil {
		w.layers = append(w.layers, fmt.Sprintf("valkey: {url: %q}", valkey.URL))
	}
	w.layers = append(w.layers, layers...)
	return w
}

// yaml is the world's configuration with further layers over it.
func (w *world) yaml(layers ...string) string {
	w.t.Helper()
	merged := map[string]any{}
	for _, layer := range slices.Concat(w.layers, layers) {
		var over map[string]any
		must(w.t, yaml.Unmarshal([]byte(layer), &over))
		mergeYAML(merged, over)
	}
	text, err := yaml.Marshal(merged)
	must(w.t, err)
	return string(text)
}

func mergeYAML(base, over map[string]any) {
	for name, value := range over {
		section, isSection := value.(map[string]any)
		under, wasSection := base[name].(map[string]any)
		routes, wasList := base[name].([]any)
		switch {
		case value == nil:
			delete(base, name)
		case isSection && wasSection:
			mergeYAML(under, section)
		case name == "routes" && wasList:
			for _, route := range value.([]any) {
				route := route.(map[string]any)
				if i := slices.IndexFunc(routes, func(r any) bool { return r.(map[string]any)["name"] == route["name"] }); i >= 0 {
					mergeYAML(routes[i].(map[string]any), route)
				} else {
					routes = append(routes, maps.Clone(route))
				}
			}
			base[name] = routes
		default:
			base[name] = value
		}
	}
}

// A replica is one Postern: in this process, where the race detector and a debugger see it, or in its own.
type replica struct {
	url, adminURL string
	server        *server.Server   // if in this process
	process       *testbed.Replica // if not

	world *world
	dir   string
	log   logBuffer
	halt  func() error
}

func (w *world) enrol(r *replica) *replica {
	if r.world = w; w.replica == nil {
		w.replica = r
	}
	return r
}

// addReplica starts a replica in this process, and waits until it is ready.
func (w *world) addReplica(layers ...string) *replica {
	w.t.Helper()
	r := w.idleReplica()
	r.run(layers...)
	return r
}

// idleReplica is addReplica without the start: see run and launch.
func (w *world) idleReplica() *replica {
	r := w.enrol(&replica{dir: w.t.TempDir(), halt: func() error { return nil }})
	w.t.Cleanup(func() {
		if w.t.Failed() {
			w.t.Logf("Postern at %s logged:\n%.20000s", r.url, r.logs())
		}
		w.chat.Stop() // or a post that it holds would hold up the shutdown
		if err := r.halt(); err != nil {
			w.t.Error(err)
		}
	})
	return r
}

// addProcess starts a replica as a real process, for tests that need signals or variables (NAME=value).
func (w *world) addProcess(layer string, env ...string) *replica {
	w.t.Helper()
	p := testbed.Postern(w.t, w.yaml(layer), env...)
	return w.enrol(&replica{url: p.URL, adminURL: p.AdminURL, process: p})
}

// config parses the world's configuration with further layers, as for server.Reload.
func (r *replica) config(layers ...string) *config.Config {
	r.world.t.Helper()
	cfg, err := config.Parse(filepath.Join(r.dir, "postern.yaml"), []byte(r.world.yaml(layers...)))
	must(r.world.t, err)
	return cfg
}

// launch starts an in-process replica that is not running, on new ports, but does not wait for it to be ready.
func (r *replica) launch(layers ...string) error {
	r.world.t.Helper()
	cfg := r.config(layers...)
	s, err := server.New(cfg, telemetry.NewLogger(&r.log, cfg.Log))
	if err != nil {
		return err
	}
	r.server, r.url, r.adminURL = s, "http://"+s.Addr(), "http://"+s.AdminAddr()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	r.halt = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	return nil
}

// run is launch, and then waits until the replica is ready.
func (r *replica) run(layers ...string) {
	r.world.t.Helper()
	must(r.world.t, r.launch(layers...))
	r.awaitReady()
}

func (r *replica) awaitReady() {
	r.world.t.Helper()
	eventually(r.world.t, "Postern is ready", func() bool { return r.admin("GET", "/readyz", "").status == http.StatusOK })
}

// stop shuts an in-process replica down gracefully. For a process, see testbed.Process.
func (r *replica) stop() {
	r.world.t.Helper()
	must(r.world.t, r.halt())
}

// logs is all that the replica has logged.
func (r *replica) logs() string {
	if r.process != nil {
		return r.process.Logs()
	}
	return r.log.String()
}

// admin calls the operator's listener, with its token.
func (r *replica) admin(method, path, body string, options ...option) *reply {
	r.world.t.Helper()
	return send(r.world.t, method, r.adminURL+path, body, append([]option{header("Authorization", "Bearer "+adminToken)}, options...)...)
}

// metric sums the series of that name which have all the labels, each given as in `outcome="unsure"`. None is 0.
func (r *replica) metric(name string, labels ...string) (sum float64) {
	r.world.t.Helper()
	for line := range strings.Lines(r.admin("GET", "/metrics", "").expect(http.StatusOK).body) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && !slices.ContainsFunc(labels, lacks) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			must(r.world.t, err)
			sum += value
		}
	}
	return sum
}

// awaitMetric waits until metric returns want.
func (r *replica) awaitMetric(want float64, name string, labels ...string) {
	r.world.t.Helper()
	eventuallyEqual(r.world.t, name, func() float64 { return r.metric(name, labels...) }, want)
}

// awaitTexts waits until the backend's room holds as many messages as are given, and then wants exactly those.
func (w *world) awaitTexts(room string, want ...string) {
	w.t.Helper()
	eventually(w.t, fmt.Sprintf("%s holds %d messages", room, len(want)), func() bool { return len(w.chat.Messages(room)) >= len(want) })
	equal(w.t, "the messages in "+room, w.chat.Texts(room), want)
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// equal ends the test unless got is want. An empty slice or map equals nil.
func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// eventually waits until something holds.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	eventuallyEqual(t, what, holds, true)
}

// eventuallyEqual waits until get returns want.
func eventuallyEqual[T any](t *testing.T, what string, get func() T, want T) {
	t.Helper()
	must(t, testbed.Await(t.Context(), func(context.Context) error {
		if diff := cmp.Diff(want, get(), cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("%s (-want +got):\n%s", what, diff)
		}
		return nil
	}))
}
