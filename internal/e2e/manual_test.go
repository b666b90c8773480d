package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/testbed"
)

// A manualCommand is a command line as a page gives it.
type manualCommand struct {
	page, line string
	shown      string // its output, in a console block
}

// manualCommands returns the lines of the manual's shell blocks, and its code spans, that call one of the programs.
func manualCommands(t *testing.T, programs string) (found []manualCommand) {
	t.Helper()
	pages, err := filepath.Glob("../../docs/*.md")
	must(t, err)
	code := regexp.MustCompile("(?s)```(\\w*)\n(.*?)```|`([^`]+)`")
	calls := regexp.MustCompile(`^(\w+=\S+ )*(` + programs + `) `)
	for _, page := range append(pages, "../../README.md") {
		page = strings.TrimPrefix(page, "../../")
		for _, match := range code.FindAllStringSubmatch(shipped(t, page), -1) {
			block := strings.ReplaceAll(match[2], "\\\n", "")
			switch match[1] {
			case "console":
				line, shown, _ := strings.Cut(strings.TrimPrefix(block, "$ "), "\n")
				found = append(found, manualCommand{page, line, shown})
			case "sh", "":
				for line := range strings.Lines(block + strings.ReplaceAll(match[3], "\n", " ")) {
					line, _, _ = strings.Cut(line, " # ")
					found = append(found, manualCommand{page: page, line: strings.TrimSpace(line)})
				}
			}
		}
	}
	found = slices.DeleteFunc(found, func(c manualCommand) bool { return !calls.MatchString(c.line) })
	equal(t, "the manual calls "+programs, len(found) > 0, true)
	return found
}

// shell runs a line in dir, with the checkout's Postern and Valkey on PATH, and returns all that it printed.
func shell(t *testing.T, dir, line string) (string, error) {
	t.Helper()
	postern, err := testbed.PosternBinary()
	must(t, err)
	valkey, err := testbed.ValkeyBinary()
	must(t, err)
	command := exec.CommandContext(t.Context(), "sh", "-c", line)
	command.Dir = dir
	command.Env = []string{"PATH=" + filepath.Dir(postern) + ":" + filepath.Dir(valkey) + ":" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	output, err := command.CombinedOutput()
	return strings.ReplaceAll(string(output), "\r\n", "\n"), err
}

func TestEachCommandInTheManualRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dir := filepath.Dir(w.addProcess("").process.ConfigFile)
	w.chat.SetMembers("ops", "ana", "ben")
	ana := w.as("ana")
	ana.post("ops", "Divert to LIS", key("K")).expect(201)

	// A sentence may name a command or a flag without the argument that it needs.
	arguments := map[string]string{
		"postern explain":         " ID",
		"postern check --header":  " 'Authorization: Bearer " + chat.Token("ana") + "'",
		"postern check --request": " 'POST /api/rooms/ops/messages'",
	}
	fill := strings.NewReplacer("[", "", "]", "", "NAME", "synapse", " URL", " "+w.chat.URL(), "ROOM", "ops", "http://127.0.0.1:8081", w.adminURL)
	// These run for long or need Postern stopped, and have tests of their own. --help still refuses an unknown flag.
	onlyParsed := regexp.MustCompile(`postern (serve|demo|drill|restored)\b`)

	for i, c := range manualCommands(t, "postern|curl") {
		if c.shown != "" {
			continue
		}
		line, in := fill.Replace(c.line+arguments[c.line]), dir
		switch {
		case onlyParsed.MatchString(line):
			line += " --help"
		case strings.HasPrefix(line, "postern init"):
			in = t.TempDir()
		case strings.Contains(line, " ID"):
			// Only a post that is certainly not stored can be retried without --may-double.
			text, status := "unsure", 500
			if strings.HasSuffix(line, "retry ID") {
				text, status = "refused", 422
			}
			w.answerPosts(text, status)
			line = strings.Replace(line, " ID", " "+ana.post(fmt.Sprint("room", i), text).expect(status).id(), 1)
		case strings.HasPrefix(line, "curl"):
			line += " --fail"
		}
		if output, err := shell(t, in, line); err != nil {
			t.Errorf("%s: %s: %v\n%s", c.page, c.line, err, output)
		}
	}
}

// A scene is what a console block takes for granted. It returns the folder to run in, and pairs of
// what the page says and what stands for that here.
type scene func(t *testing.T) (dir string, standIns []string)

var scenes = map[string]scene{
	"docs/configuration.md": func(t *testing.T) (string, []string) {
		backend, dir := chat.Serve(t, chat.Options{}), t.TempDir()
		backend.SetMembers("ops", "ana", "ben")
		const address = "http://127.0.0.1:9000"
		file := captures("(?s)```yaml\n(upstream: .*?)```", shipped(t, "docs/configuration.md"))[0]
		must(t, os.WriteFile(filepath.Join(dir, "postern.yaml"), []byte(strings.Replace(file, address, backend.URL(), 1)), 0o600))
		return dir, []string{address, backend.URL(), "Bearer …", "Bearer " + chat.Token("ana"), "/srv", "…"}
	},
	"docs/http-api.md": func(t *testing.T) (string, []string) {
		w := start(t)
		w.admin("POST", "/api/pause", `{"all":true}`).expect(200) // or the receipt might be of a later state
		return w.dir, []string{"localhost:8080", w.url, "2027-01-02T15:04:05.123Z", "…Z"}
	},
	"docs/rollout.md": func(t *testing.T) (string, []string) {
		w := newWorld(t, "mode: shadow",
			`routes: [{name: post, room: "json:room"}, {name: edit, match: "PUT /api/rooms/{room}", room: "path:room", when_unsure: resend}]`)
		ana := w.addProcess("").as("ana")
		ana.do("POST", "/api/rooms/ops/messages", `{"room":"ops","text":"x"}`, key("k")).expect(201)
		for range 3 {
			ana.post("ops", "x").expect(201)
		}
		w.awaitMetric(4, "postern_shadow_posts_total")
		return filepath.Dir(w.process.ConfigFile), []string{"1204", "4", "1187", "1"}
	},
}

func TestEachConsoleBlockShowsWhatItsCommandPrints(t *testing.T) {
	t.Parallel()
	for _, c := range manualCommands(t, `\S+`) {
		if c.shown == "" {
			continue
		}
		t.Run(c.page, func(t *testing.T) {
			t.Parallel()
			equal(t, "the page has a scene", scenes[c.page] != nil, true)
			dir, standIns := scenes[c.page](t)
			here := strings.NewReplacer(standIns...)
			output, _ := shell(t, dir, here.Replace(c.line))
			// A page may leave lines out, and … stands for any text.
			pattern := strings.NewReplacer("…", ".*", "\n", `\n(.*\n)*`).Replace(regexp.QuoteMeta(here.Replace(c.shown)))
			if !regexp.MustCompile("(?m)^" + pattern).MatchString(output + "\n") {
				t.Errorf("%s printed:\n%s\nThe page shows:\n%s", c.line, output, c.shown)
			}
		})
	}
}

func TestEachMakeTargetInTheManualExists(t *testing.T) {
	t.Parallel()
	targets := captures(`(?m)^([a-z-]+):`, shipped(t, "Makefile"))
	for _, c := range manualCommands(t, "make") {
		if !slices.Contains(targets, strings.Fields(c.line)[1]) {
			t.Errorf("%s: %s: the Makefile has no such target", c.page, c.line)
		}
	}
}

func TestTheManualsRightsLetAnErasureReachTheDisk(t *testing.T) {
	t.Parallel()
	data, _ := ManualRights(t)
	w := newWorldOn(t, testbed.ValkeyWith(t, testbed.ValkeyOptions{ACL: data}))
	useEveryStage(w, w.addReplica())
	equal(t, "the warning", w.admin("POST", "/api/erase", `{"user":"alice"}`).expect(200).json("warning"), "")
}

func TestAStepTakenTooEarlyNamesTheOneBeforeIt(t *testing.T) {
	t.Parallel()
	output, _ := shell(t, t.TempDir(), "postern check; postern init; postern status")
	mentions(t, output, "write one with `postern init`", "no Postern has served with postern.yaml yet")
}
