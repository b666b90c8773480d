package real

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheNtfyExampleKeepsOrderThroughAnOutage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "server.yml"), nil, 0o600)) // in place of the machine's own
	ntfy := startServer(t, "/v1/health", func(address string) []string {
		return []string{"ntfy", "serve", "--config", filepath.Join(dir, "server.yml"), "--listen-http", address, "--cache-file", filepath.Join(dir, "cache.db")}
	})
	example, err := os.ReadFile(root + "/docs/examples/ntfy.yaml")
	must(t, err)
	postern := startPostern(t, strings.ReplaceAll(string(example), "http://127.0.0.1:2586", ntfy.url))

	status, first := call("POST", postern.URL+"/ops", "disk full", "Idempotency-Key", "0")
	equal(t, "the status of "+first, status, http.StatusOK)
	_, repeat := call("POST", postern.URL+"/ops", "disk full", "Idempotency-Key", "0")
	equal(t, "the reply to a repeat", repeat, first)

	ntfy.Kill()
	want := []string{"disk full"}
	for i := range 10 {
		want = append(want, fmt.Sprint("alert ", i))
		path, body := "/ops", want[i+1]
		if i%2 == 1 {
			path, body = "/", fmt.Sprintf(`{"topic":"ops","message":%q}`, body)
		}
		status, reply := call("POST", postern.URL+path, body, "Prefer", "respond-async")
		equal(t, "the status of "+reply, status, http.StatusAccepted)
	}
	must(t, ntfy.Start(t.Context()))
	eventuallyEqual(t, "the topic", func() []string {
		_, lines := call("GET", postern.URL+"/ops/json?poll=1", "")
		return stringsAt(lines, "..#.message")
	}, want)
}
