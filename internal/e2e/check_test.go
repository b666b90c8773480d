package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/check"
	"github.com/postern/postern/internal/testbed"
)

var sampleless check.Sample

// check runs `postern check` on the first replica's file.
func (w *world) check(sample check.Sample, layers ...string) (string, error) {
	var report strings.Builder
	err := check.Run(w.t.Context(), &report, w.config(layers...), sample)
	return report.String(), err
}

func expectLines(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %s in:\n%s", part, text)
		}
	}
}

func TestCheckShowsWhatPosternReadsAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.idleReplica()
	w.chat.SetMembers("a/b", "ana", "\x1b[2Jben")
	report, err := w.check(check.Sample{Request: "post /api/rooms/a%2Fb/messages", Body: `{"text":"x"}`,
		Headers: []string{"authorization: Bearer " + chat.Token("ana"), `Idempotency-Key: "7"`}})
	must(t, err)
	expectLines(t, report, "ok    valkey   standalone, version ", "ok    backend ", "ok    route    post: POST /api/rooms/{room}/messages",
		`ok    room     "a/b"`, `ok    key      "7"`, `ok    user     "ana"`, `ok    members  2 in "a/b": ["ana" "\x1b[2Jben"]`)
	equal(t, "posts sent", w.chat.Requests(chat.RoutePost), 0)
	valkey := w.valkey.Client(t)
	keys, err := valkey.Do(t.Context(), valkey.B().Dbsize().Build()).AsInt64()
	must(t, err)
	equal(t, "keys in Valkey", keys, 0)
}

func TestCheckNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	w := start(t)
	ana := []string{"Authorization: Bearer " + chat.Token("ana")}
	w.chat.SetMembers("ops", "ana")
	fails := func(want string, sample check.Sample, layers ...string) {
		t.Helper()
		report, err := w.check(sample, layers...)
		expectLines(t, report+fmt.Sprint(err), want, "of the checks failed")
	}
	fails("refused these credentials with status 401", check.Sample{Headers: []string{"Authorization: Bearer wrong"}})
	fails("the sample has no header:Authorization", check.Sample{Headers: []string{"X-Token: 1"}})
	fails("gave no json:name", check.Sample{Headers: ana}, `identity: {user: "json:name"}`)
	fails("the reply has no json:people", check.Sample{Headers: ana, Room: "ops"}, `recipients: {users: "json:people"}`)
	fails("it would pass through", check.Sample{Request: "POST /api/room/ops"})
	fails("400 no_room", check.Sample{Request: "POST /api/rooms/ops/messages", Body: "{}"}, `routes: [{name: post, room: "json:room"}]`)
	fails("sealed under another secret", sampleless, "secrets: [another secret of thirty-two characters]")
	valkey := w.valkey.Client(t)
	must(t, valkey.Do(t.Context(), valkey.B().ConfigSet().ParameterValue().ParameterValue("appendfsync", "everysec").Build()).Error())
	fails("CONFIG SET appendfsync always", sampleless)
	w.chat.Stop()
	fails("FAIL  backend ", sampleless)
}

func TestInitWritesAFileThatChecksBeforeAndWhilePosternServes(t *testing.T) {
	t.Parallel()
	backend, dir := chat.Serve(t, chat.Options{}), t.TempDir()
	binary, err := testbed.PosternBinary()
	must(t, err)
	run := func(args ...string) string {
		command := exec.Command(binary, args...)
		command.Dir = dir
		output, _ := command.CombinedOutput()
		return fmt.Sprintf("%sexit %d", output, command.ProcessState.ExitCode())
	}
	expectLines(t, run("init", "--preset", "slack"), "choose from dendrite", "exit 1")
	expectLines(t, run("init", "--upstream", backend.URL()), "Wrote postern.yaml", "exit 0")
	expectLines(t, run("init", "--preset", "synapse"), "exists already", "exit 1")
	expectLines(t, run("check"), "routes: post", "Postern will run its own", "exit 0")
	files, _ := filepath.Glob(dir + "/*")
	equal(t, "the files", files, []string{filepath.Join(dir, "postern.yaml")})

	text, err := os.ReadFile(files[0])
	must(t, err)
	postern := testbed.Postern(t, strings.Replace(string(text), "./postern-data", filepath.Join(dir, "postern-data"), 1))
	expectLines(t, run("check"), "ok    valkey   own, version ", "exit 0")
	equal(t, "a post", send(t, "POST", postern.URL+"/api/rooms/ops/messages", `{"text":"x"}`, header("Authorization", "Bearer "+chat.Token("ana"))).state(), "delivered")
}
