package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/testbed"
)

// shipped reads a file of the checkout.
func shipped(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", path))
	must(t, err)
	return string(text)
}

// captures returns the first group of each match, sorted, and each once.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestEachShippedConfigurationLoads(t *testing.T) {
	t.Setenv("POSTERN_PRESET", "synapse")
	t.Setenv("POSTERN_UPSTREAM", "http://backend:8008")
	t.Setenv("POSTERN_SECRET", baseSecret)
	t.Setenv("VALKEY_PASSWORD", "password")

	var sidecar struct{ Data map[string]string }
	must(t, yaml.Unmarshal([]byte(shipped(t, "deploy/kubernetes/sidecar.yaml")), &sidecar))
	var values, example map[string]any
	must(t, yaml.Unmarshal([]byte(shipped(t, "deploy/helm/postern/values.yaml")), &values))
	must(t, yaml.Unmarshal([]byte(shipped(t, "deploy/helm/example.yaml")), &example))
	mergeYAML(values, example)
	helm, err := yaml.Marshal(values["config"])
	must(t, err)

	for name, text := range map[string]string{
		"compose": shipped(t, "deploy/compose/postern.yaml"), "systemd": shipped(t, "deploy/systemd/postern.yaml"),
		"sidecar": sidecar.Data["postern.yaml"], "helm": string(helm),
	} {
		_, err := config.Parse(name, []byte(text))
		must(t, err)
	}
}

func TestTheShippedValkeyConfKeepsPostsThroughAKill(t *testing.T) {
	t.Parallel()
	file, err := filepath.Abs("../../deploy/valkey.conf")
	must(t, err)
	// These undo the testbed's own settings, so that Postern is judging the file's.
	w := newWorldOn(t, testbed.Valkey(t, "appendonly no", "appendfsync no", "maxmemory-policy allkeys-lru", "include "+strconv.Quote(file)))
	alice := w.addReplica().as("alice").signIn()
	w.chat.Stop()
	alice.enqueue("ops", "Divert to LIS")
	w.valkey.Kill()
	must(t, w.valkey.Start(t.Context()))
	must(t, w.chat.Start())
	w.awaitTexts("ops", "Divert to LIS")
}

// ManualRights are the ACL rules that the manual gives for Postern's user: on data nodes, and on Sentinels.
func ManualRights(t *testing.T) (data, sentinel string) {
	t.Helper()
	found := regexp.MustCompile(`(?m)^user postern on >PASSWORD (.*)$`).FindAllStringSubmatch(shipped(t, "docs/operations.md"), -1)
	equal(t, "the ACLs in the manual", len(found), 2)
	return found[0][1], found[1][1]
}

func TestTheManualsRightsAreEnough(t *testing.T) {
	t.Parallel()
	data, sentinel := ManualRights(t)
	for _, topology := range []testbed.Topology{testbed.Single, testbed.Sentinel, testbed.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			valkey := testbed.ValkeyWith(t, testbed.ValkeyOptions{Topology: topology, ACL: data})
			for _, node := range valkey.Sentinels {
				must(t, node.Run(t.Context(), "ACL", append([]string{"SETUSER", testbed.User, "-@all"}, strings.Fields(sentinel)...)...))
			}
			hook := servePushHook(t, nil)
			w := newWorldOn(t, valkey, hook.config("0s"), "valkey: {sentinel: {username: "+testbed.User+", password: "+testbed.Password+"}}")
			w.addReplica()
			useEveryStage(w, w.addReplica())
			hook.await(1)
			w.stop()

			for _, node := range slices.Concat(valkey.Nodes, valkey.Sentinels) {
				denied, err := node.Do(t.Context(), "ACL", "LOG")
				must(t, err)
				if strings.Contains(denied.String(), `"`+testbed.User+`"`) {
					t.Errorf("%s denied Postern: %s", node.Addr, denied.String())
				}
			}
		})
	}
}

// useEveryStage takes a post from the world's first replica to a reader on another.
func useEveryStage(w *world, readers *replica) {
	w.chat.SetMembers("ops", "alice", "bob", "carol")
	bob := readers.as("bob")
	live := readers.caller().liveAt(api + "/live?ticket=" + bob.do("POST", api+"/live/ticket", "").expect(200).json("ticket"))
	w.as("alice").post("ops", "hello", key("k")).expect(201)
	w.as("alice").post("ops", "hello", key("k")).expect(201)
	w.as("stranger").post("ops", "hello").expect(403)
	cursor := bob.awaitRows(1)[0].Cursor
	live.await(cursor)
	ackPushed(bob, "phone", cursor)
}

func TestTheDashboardAndTheManualNameExactlyTheMetricsThatAreServed(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, testbed.Valkey(t, "maxmemory 1gb"))
	useEveryStage(w, w.addReplica())
	shadow := w.addReplica("mode: shadow")
	shadow.as("alice").post("ops", "hello").expect(201)

	const name = `\b(postern_[a-z_]+?)(?:_bucket|_count)?\b`
	documented := captures(name, shipped(t, "docs/telemetry.md"))
	eventuallyEqual(t, "the metrics served, against docs/telemetry.md", func() []string {
		return captures(`# TYPE (postern_\w+)`, w.admin("GET", "/metrics", "").body+shadow.admin("GET", "/metrics", "").body)
	}, documented)
	equal(t, "the dashboard's metrics", captures(name, shipped(t, "deploy/grafana/postern.json")), documented)
	for _, used := range captures(name, shipped(t, "deploy/prometheus/alerts.yaml")+shipped(t, "docs/runbook.md")) {
		equal(t, used+" is served", slices.Contains(documented, used), true)
	}
}

func TestEachAlertHasARunbookEntryAndATest(t *testing.T) {
	t.Parallel()
	alerts := captures(`- alert: (\w+)`, shipped(t, "deploy/prometheus/alerts.yaml"))
	equal(t, "the runbook's entries", captures(`(?m)^## (\w+)$`, shipped(t, "docs/runbook.md")), alerts)
	equal(t, "the tested alerts", captures(`alertname="(\w+)"`, shipped(t, "deploy/prometheus/alerts_test.yaml")), alerts)
}

func TestACollectorThatNeverAnswersHoldsUpNeitherPostsNorAStop(t *testing.T) {
	t.Parallel()
	var called atomic.Bool
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		called.Store(true)
		<-r.Context().Done()
	}))
	t.Cleanup(collector.Close)
	w := newWorld(t)
	w.addProcess("", "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_BSP_MAX_QUEUE_SIZE=4", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1",
		"OTEL_BSP_EXPORT_TIMEOUT=3600000", "OTEL_EXPORTER_OTLP_TIMEOUT=3600000")
	w.as("alice").post("ops", "first").expect(201)
	eventually(t, "the exporter is stuck", called.Load)
	for range 20 {
		w.as("alice").post("ops", "more").expect(201)
	}
	must(t, w.process.Terminate(t.Context()))
}
