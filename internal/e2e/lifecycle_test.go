package e2e

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/valkey-io/valkey-go"
	"go.uber.org/goleak"

	"github.com/postern/postern/internal/testbed"
)

// pathWithValkey is the variable under which Postern finds a server to run.
func pathWithValkey(t *testing.T) string {
	t.Helper()
	binary, err := testbed.ValkeyBinary()
	must(t, err)
	return "PATH=" + filepath.Dir(binary)
}

//nolint:paralleltest // other tests' goroutines would look like leaks
func TestShutdownAnswersEveryCallerAndLeavesNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Run("shutdown", func(t *testing.T) { //nolint:paralleltest // likewise
		w := start(t)
		w.chat.SetMembers("ops", "alice", "bob")
		arrived, release := w.gatePosts()
		alice, bob := w.as("alice"), w.as("bob")
		session := bob.live()
		poll := inBackground(func() *reply { return bob.get(api + "/inbox?wait=60") })
		post := inBackground(func() *reply { return alice.post("ops", "in flight") })
		<-arrived
		alice.enqueue("ops", "queued")
		w.awaitMetric(2, "postern_presence_leases")

		stopped := make(chan error)
		go func() { stopped <- w.halt() }()
		equal(t, "the close status", session.awaitClose(), websocket.StatusGoingAway)
		poll().expect(200)
		w.admin("GET", "/readyz", "").expect(503)
		release()
		post().expect(201)
		must(t, <-stopped)

		w.run()
		w.awaitTexts("ops", "in flight", "queued")
		bob.awaitRows(2)
	})
	must(t, testbed.Await(t.Context(), func(context.Context) error { return goleak.Find(before) }))
}

// ownValkeyPID asks Valkey through a link, since the socket's path may be too long to dial.
func ownValkeyPID(t *testing.T, p *testbed.Replica) (pid int) {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "postern") //nolint:usetesting // it must be short
	must(t, err)
	defer os.RemoveAll(dir)
	link := filepath.Join(dir, "socket")
	must(t, os.Symlink(filepath.Join(p.DataDir, "valkey", "valkey.sock"), link))
	client, err := valkey.NewClient(valkey.MustParseURL("unix://" + link))
	must(t, err)
	defer client.Close()
	info, err := client.Do(t.Context(), client.B().Info().Build()).ToString()
	must(t, err)
	settings, err := client.Do(t.Context(), client.B().ConfigGet().Parameter("port", "appendonly", "appendfsync").Build()).AsStrMap()
	must(t, err)
	equal(t, "its settings", settings, map[string]string{"port": "0", "appendonly": "yes", "appendfsync": "always"})
	pid, err = strconv.Atoi(regexp.MustCompile(`process_id:(\d+)`).FindStringSubmatch(info)[1])
	must(t, err)
	return pid
}

func TestPosternsOwnValkeyIsRestartedGuardedAndStoppedUnderALongPath(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, nil, "secrets: null", "data_dir: "+filepath.Join(t.TempDir(), strings.Repeat("a long path ", 15)+"data"))
	alice := w.addProcess("", pathWithValkey(t)).as("alice")
	alice.post("ops", "one", key("k")).expect(201)

	second := testbed.IdlePostern(t, w.yaml(), pathWithValkey(t))
	if err := second.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "another Postern is using this data_dir") {
		t.Fatalf("a second Postern gave %v", err)
	}

	first := ownValkeyPID(t, w.process)
	must(t, syscall.Kill(first, syscall.SIGKILL))
	eventually(t, "the death is logged", func() bool { return strings.Contains(w.logs(), "valkey stopped") })
	eventuallyEqual(t, "a post's status", func() int { return alice.post("ops", "two", key("k2")).status }, 201)
	equal(t, "Idempotent-Replayed", alice.post("ops", "one", key("k")).expect(201).header.Get("Idempotent-Replayed"), "true")
	w.awaitTexts("ops", "one", "two")

	last := ownValkeyPID(t, w.process)
	must(t, w.process.Terminate(t.Context()))
	if err := syscall.Kill(last, 0); err == nil {
		t.Error("Valkey outlived Postern")
	}
}

func TestAKilledPosternIsNotListedBesideTheOneThatHasItsDataDir(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, nil)
	w.addProcess("", pathWithValkey(t)).as("alice").post("ops", "one").expect(201)
	eventually(t, "it has reported", func() bool { return w.admin("GET", "/api/pulse", "").json("points.0") != "" })
	must(t, w.process.Restart(t.Context()))
	equal(t, "replicas", w.admin("GET", "/api/status", "").json("replicas.#"), "1")
}

func TestWithNoValkeyInstalledTheErrorSaysHowToGetOne(t *testing.T) {
	t.Parallel()
	p := testbed.IdlePostern(t, newWorldOn(t, nil).yaml(), "PATH="+t.TempDir())
	if err := p.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "apt install valkey-server") {
		t.Fatalf("got %v", err)
	}
}

func TestAValkeyThatHidesItsSettingsNeedsTheOperatorsWord(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, testbed.Valkey(t, `rename-command CONFIG ""`))
	w.idleReplica().expectRefusal("valkey.durability: assume")
	w.run("valkey: {durability: assume}")
	w.as("alice").post("ops", "hello").expect(201)
}
