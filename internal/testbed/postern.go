package testbed

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/gofrs/flock"

	"github.com/postern/postern/internal/freeport"
)

// A Replica is one `postern serve` process.
type Replica struct {
	*Process
	URL        string // the public listener
	AdminURL   string
	ConfigFile string
	DataDir    string

	public, admin *freeport.Port
}

// Postern builds the checkout's Postern, starts it for a test as [NewReplica]
// describes, and waits until it is ready.
func Postern(t TB, config string, env ...string) *Replica {
	t.Helper()
	r := IdlePostern(t, config, env...)
	if err := r.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return r
}

// IdlePostern is [Postern] without the start. A failed test shows the end of
// the replica's log, and a data race in the replica fails the test.
func IdlePostern(t TB, config string, env ...string) *Replica {
	t.Helper()
	binary, err := PosternBinary()
	if err != nil {
		t.Fatal(err)
	}
	r, err := NewReplica(binary, t.TempDir(), config, env...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		r.Close()
		if _, race, found := strings.Cut(r.Logs(), "WARNING: DATA RACE"); found {
			t.Errorf("data race in Postern:%.8000s", race)
		} else if t.Failed() {
			t.Logf("Postern at %s logged:\n%s", r.URL, r.LogTail())
		}
	})
	return r
}

// NewReplica prepares a Postern with its files in dir, but does not start it.
// config is YAML, to which it adds free ports and, if there is none, a data_dir.
// env is further variables, as NAME=value.
func NewReplica(binary, dir, config string, env ...string) (r *Replica, err error) {
	r = &Replica{ConfigFile: filepath.Join(dir, "postern.yaml"), DataDir: filepath.Join(dir, "data")}
	if r.public, err = freeport.Reserve(); err != nil {
		return nil, err
	}
	if r.admin, err = freeport.Reserve(); err != nil {
		return nil, err
	}
	r.URL, r.AdminURL = "http://"+r.public.Addr, "http://"+r.admin.Addr
	if err := r.Configure(config); err != nil {
		return nil, err
	}
	// A Postern that runs its own Valkey looks only on PATH.
	if server, err := ValkeyBinary(); err == nil {
		env = append([]string{"PATH=" + os.Getenv("PATH") + string(os.PathListSeparator) + filepath.Dir(server)}, env...)
	}
	r.Process, err = NewProcess(filepath.Join(dir, "log"), []string{binary, "serve", "--config", r.ConfigFile}, env, r.Ready)
	return r, err
}

// Configure replaces the configuration, for the next start.
func (r *Replica) Configure(config string) error {
	settings := map[string]any{}
	if err := yaml.Unmarshal([]byte(config), &settings); err != nil {
		return err
	}
	admin, ok := settings["admin"].(map[string]any)
	if !ok {
		admin = map[string]any{}
	}
	if dir, ok := settings["data_dir"].(string); ok {
		r.DataDir = dir
	}
	admin["listen"] = r.admin.Addr
	settings["listen"], settings["admin"], settings["data_dir"] = r.public.Addr, admin, r.DataDir
	text, err := yaml.MarshalWithOptions(settings, yaml.JSON())
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(r.ConfigFile), 0o700); err != nil {
		return err
	}
	return os.WriteFile(r.ConfigFile, text, 0o600)
}

// Ready returns nil if /readyz answers 200.
func (r *Replica) Ready(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.AdminURL+"/readyz", http.NoBody)
	if err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answered %s", reply.Status)
	}
	return nil
}

// Close kills the replica and all that it started, and gives up its ports.
func (r *Replica) Close() {
	r.Process.Close()
	r.public.Release()
	r.admin.Release()
}

// PosternBinary builds the checkout's Postern into .tools, once for each
// process, and with the race detector if this process has it.
var PosternBinary = sync.OnceValues(func() (string, error) {
	root, err := checkout()
	if err != nil {
		return "", err
	}
	race := "false"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		race = "true"
	}
	binary := filepath.Join(root, ".tools", "testbed", "race-"+race, "postern")
	if err := os.MkdirAll(filepath.Dir(binary), 0o750); err != nil {
		return "", err
	}
	// Several packages' tests may get here at once. All but the first find it up to date.
	lock := flock.New(binary + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	build := exec.Command("go", "build", "-buildvcs=false", "-race="+race, "-o", binary, "./cmd/postern")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build Postern: %w\n%s", err, output)
	}
	return binary, nil
})
