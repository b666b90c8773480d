package real

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/postern/postern/internal/freeport"
	"github.com/postern/postern/internal/testbed"
)

const root = "../../.."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func eventuallyEqual[T any](t *testing.T, what string, get func() T, want T) {
	t.Helper()
	must(t, testbed.Await(t.Context(), func(context.Context) error {
		if diff := cmp.Diff(want, get()); diff != "" {
			return fmt.Errorf("%s (-want +got):\n%s", what, diff)
		}
		return nil
	}))
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 90 * time.Second}

// call makes a request, with headers as names and values in turn. If there is no reply, the status is 0 and the body says why.
func call(method, url, body string, headers ...string) (status int, reply string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func stringsAt(json, path string) (all []string) {
	for _, value := range gjson.Get(json, path).Array() {
		all = append(all, value.String())
	}
	return all
}

func inbox(postern *testbed.Replica, token, path string) []string {
	_, page := call("GET", postern.URL+"/_postern/v1/inbox", "", "Authorization", "Bearer "+token)
	return stringsAt(page, path)
}

type server struct {
	*testbed.Process
	url string
}

// startServer runs the command that it is given for a loopback address, until the test ends.
func startServer(t *testing.T, probe string, command func(address string) []string) *server {
	t.Helper()
	port, err := freeport.Reserve()
	must(t, err)
	s := &server{url: "http://" + port.Addr}
	s.Process, err = testbed.NewProcess(filepath.Join(t.TempDir(), "log"), command(port.Addr), nil, func(context.Context) error {
		if status, body := call("GET", s.url+probe, ""); status != http.StatusOK {
			return fmt.Errorf("%d: %s", status, body)
		}
		return nil
	})
	must(t, err)
	t.Cleanup(func() {
		s.Close()
		if port.Release(); t.Failed() {
			t.Logf("the backend logged:\n%s", s.LogTail())
		}
	})
	must(t, s.Start(t.Context()))
	return s
}

// startPostern runs the built binary. To config it adds only free ports and a data_dir.
func startPostern(t *testing.T, config string) *testbed.Replica {
	t.Helper()
	postern, err := testbed.NewReplica(root+"/bin/postern", t.TempDir(), config)
	must(t, err)
	t.Cleanup(func() {
		if postern.Close(); t.Failed() {
			t.Logf("Postern logged:\n%s", postern.LogTail())
		}
	})
	must(t, postern.Start(t.Context()))
	return postern
}

func withPreset(preset, url string) string {
	return fmt.Sprintf("preset: %s\nupstream: {url: %q}", preset, url)
}

// runScript runs a Node script, which fails the test unless it exits with 0. When it prints "cue NAME",
// that cue runs, and the script gets a line back.
func runScript(t *testing.T, cues map[string]func(), args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	script, log := exec.CommandContext(ctx, "node", args...), filepath.Join(t.TempDir(), "stderr")
	stderr, err := os.Create(log)
	must(t, err)
	defer stderr.Close()
	script.Stderr = stderr
	stdin, err := script.StdinPipe()
	must(t, err)
	stdout, err := script.StdoutPipe()
	must(t, err)
	must(t, script.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if name, ok := strings.CutPrefix(lines.Text(), "cue "); ok {
			cues[name]()
			fmt.Fprintln(stdin)
		}
	}
	if err := script.Wait(); err != nil {
		text, _ := os.ReadFile(log)
		t.Fatalf("%s: %v\n%s", args[0], err, text[max(len(text)-6000, 0):])
	}
}
