package rig

import (
	"fmt"
	"os/exec"

	"github.com/postern/postern/internal/bench/load"
)

const token = "for-benchmarks-only"

// posternConfig describes the backend, and leaves every setting at its default.
const posternConfig = `
listen: %s
admin: {listen: %q, token: ` + token + `}
data_dir: ../data # beside the folders of the files, so that a restart finds it
secrets: [for-benchmarks-only-0123456789abcdef]
valkey: {url: %q}
upstream: {url: "http://%s", probe: GET /api/ping}
identity:
  credentials: [header:Authorization]
  request: GET /api/me
  user: json:id
routes:
  - name: post
    match: POST /api/rooms/{room}/messages
    room: path:room
    event_id: json:id
    backend_dedupe: {key: header:Idempotency-Key, window: 24h}
%s`

const recipients = `
recipients:
  request: GET /api/rooms/{room}/members
  users: json:members.#.id
`

// Options are the ways in which trials' Posterns differ.
type Options struct {
	Valkey    string // its URL; empty for Postern's own
	FanOut    bool
	Collector string // the address to which it exports every trace; empty for none
}

// Postern is one replica.
type Postern struct {
	*Process

	admin, config string
}

// Postern starts a replica in front of the rig's backend, and waits until it is ready.
func (r *Rig) Postern(o Options) *Postern {
	var (
		more string
		env  []string
	)
	if o.FanOut {
		more = recipients
	}
	if o.Collector != "" {
		env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + o.Collector}
	}
	addr, p := address(freePort()), &Postern{admin: address(freePort())}
	p.config = r.file("postern.yaml", posternConfig, addr, p.admin, o.Valkey, r.BackendAddr, more)
	p.Process = r.start(addr, env, r.paths.Postern, "serve", "--config", p.config)
	p.await(func() error {
		_, err := load.Call("http://"+p.admin+"/readyz", "", nil)
		return err
	})
	return p
}

// Get returns a page of the admin listener.
func (p *Postern) Get(path string) []byte {
	body, err := load.Call("http://"+p.admin+path, "Bearer "+token, nil)
	p.rig.Check(err)
	return body
}

// Command runs one of the operator's commands against this replica.
func (p *Postern) Command(args ...string) {
	if output, err := exec.Command(p.rig.paths.Postern, append(args, "--config", p.config)...).CombinedOutput(); err != nil {
		p.rig.Check(fmt.Errorf("postern %s: %w: %.2000s", args, err, output))
	}
}

// awaitMetric waits until a series has a value.
func (p *Postern) awaitMetric(name string, want int) {
	p.await(func() error {
		metrics, err := load.Call("http://"+p.admin+"/metrics", "", nil)
		if got := int(Field(string(metrics), name)); err == nil && got != want {
			return fmt.Errorf("%s is %d, not %d", name, got, want)
		}
		return err
	})
}

// AwaitRows waits until it has written so many inbox rows since it started.
func (p *Postern) AwaitRows(count int) { p.awaitMetric("postern_inbox_rows_total", count) }

// Inbox returns all of a user's rows.
func (p *Postern) Inbox(user string) ([]load.Row, error) { return load.Inbox(p.Addr, user) }

// AwaitEnded waits until it has recorded so many posts as delivered since it started.
func (p *Postern) AwaitEnded(count int) {
	p.awaitMetric(`postern_posts_ended_total{state="delivered"}`, count)
}

// AwaitDepth waits until so many posts are queued.
func (p *Postern) AwaitDepth(count int) { p.awaitMetric("postern_outbox_depth", count) }

// AwaitOutage waits until it has seen that the backend is down.
func (p *Postern) AwaitOutage() { p.awaitMetric("postern_backend_up", 0) }

// AwaitFailed waits until so many posts are listed as failed.
func (p *Postern) AwaitFailed(count int) { p.awaitMetric("postern_outbox_failed", count) }
