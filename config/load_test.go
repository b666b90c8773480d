package config_test

import (
	"encoding/binary"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/postern/postern/config"
)

const clean = `upstream:
  url: http://127.0.0.1:9000
routes:
  - name: post
    match: POST /rooms/{room}
    room: path:room
    key: header:X-Request-Id
    when_unsure: report
delivery:
  max_attempts: 3
  expire_after: 168h
limits:
  body: 1000000
`

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("postern.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func edited(t *testing.T, old, with string) string {
	t.Helper()
	if !strings.Contains(clean, old) {
		t.Fatalf("the clean file has no %q", old)
	}
	return strings.ReplaceAll(clean, old, with)
}

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	t.Parallel()
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	options := []cmp.Option{
		cmp.Transformer("", func(m config.Match) string { text, _ := m.MarshalText(); return string(text) }),
		cmp.Transformer("", func(u *url.URL) string { return strings.TrimSuffix(u.String(), "/") }),
	}
	for name, text := range map[string]string{
		"CRLF":                edited(t, "\n", "\r\n"),
		"a byte-order mark":   "\ufeff" + clean,
		"UTF-16":              string(wide),
		"document markers":    "---\n" + clean + "...\n",
		"a trailing marker":   clean + "---\n",
		"comments":            "# chat\n" + edited(t, "\n", " # why\n\n"),
		"no last newline":     strings.TrimSpace(clean),
		"a quoted number":     edited(t, " 3", ` "3"`),
		"a trailing slash":    edited(t, ":9000", ":9000/"),
		"a lower-case method": edited(t, "POST", "post"),
		"a lower-case header": edited(t, "X-Request-Id", "x-request-id"),
		"a capital choice":    edited(t, "report", "Report"),
		"days":                edited(t, "168h", "7d"),
		"a size":              edited(t, "1000000", "1MB"),
		"a list of one":       edited(t, "room: path:room", "room: [path:room]"),
		"an empty section":    clean + "inbox:\n",
		"an unset variable":   edited(t, " 3", " ${POSTERN_TEST_UNSET:-3}"),
		"anchors":             "x-base: &base {when_unsure: report, room: 'const:overridden'}\n" + edited(t, "when_unsure: report", "<<: *base"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if diff := cmp.Diff(parse(t, clean), parse(t, text), options...); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAFaultNamesItsPlaceAndItsFix(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ old, with, want string }{
		{"max_attempts", "max_atempts", `postern.yaml:10:3: delivery: unknown key "max_atempts": did you mean "max_attempts"?`},
		{"168h", "168", `postern.yaml:11:17: delivery.expire_after: "168" is not a duration: write a number and a unit`},
		{"168h", "0s", `postern.yaml:11:17: delivery.expire_after: must be more than zero`},
		{"1000000", "1,5MB", `postern.yaml:13:9: limits.body: "1,5MB" is not a size`},
		{" 3", " -3", `postern.yaml:10:17: delivery.max_attempts: "-3" is not a whole number`},
		{"http://127", "127", `postern.yaml:2:8: upstream.url: not a URL: write it as in http://`},
		{"url: http", "url:http", `postern.yaml:2:3: upstream: expected keys and values here`},
		{"path:room", "room", `postern.yaml:6:11: routes.0.room.0: "room" is not a selector`},
		{"path:room", "path:channel", `postern.yaml:5:12: routes.0.match: POST /rooms/{room} has no place for path:channel`},
		{"POST /rooms/{room}", `["POST /rooms/{room}", "PUT /rooms/{id}"]`, `routes.0.match: PUT /rooms/{id} has no place for path:room`},
		{"{room}", ":room", `postern.yaml:5:12: routes.0.match.0: ":room" would match only itself: write a parameter in braces`},
		{"/rooms/{room}", "/send?room={room}", `has a {name} in its query`},
		{"POST ", "", `postern.yaml:5:12: routes.0.match.0: "/rooms/{room}" is not a request: write a method and a path`},
		{"    when_unsure: report\n", "", "postern.yaml:4:5: routes.0.when_unsure: required on a route with neither backend_dedupe nor lookup"},
		{"report", "retry", `postern.yaml:8:18: routes.0.when_unsure: "retry" is not one of report, resend`},
		{" 3", " ${POSTERN_TEST_UNSET}", `postern.yaml:10:17: delivery.max_attempts: the environment variable POSTERN_TEST_UNSET is not set`},
		{"limits:", "secrets: ${file:missing}\nlimits:", `postern.yaml:12:10: secrets.0: open `},
		{"limits:", "secrets: short\nlimits:", `postern.yaml:12:10: secrets.0: too short`},
		{"limits:", "push: {after: 7d}\nlimits:", `push.after: must be less than inbox.retention`},
		{"limits:", "valkey: {url: 'valkey://127.0.0.1:1'}\nlimits:", `secrets: required with valkey.url`},
		{"limits:", "preset: slack\nlimits:", `postern.yaml:12:9: preset: there is no preset "slack": choose from dendrite, mattermost, rocketchat, synapse`},
		{"limits:", "listen: 8080\nlimits:", `postern.yaml:12:9: listen: "8080" is not an address`},
		{"limits:", "origins: https://*.example.com\nlimits:", `postern.yaml:12:10: origins.0: "https://*.example.com" is not an origin`},
		{"limits:", "rollout: {percent: 101}\nlimits:", `postern.yaml:12:20: rollout.percent: must be from 0 to 100`},
		{"limits:", "recipients: {users: 'json:ids'}\nlimits:", `postern.yaml:12:13: recipients: needs identity`},
		{"limits:", "delivery:", `line 12: mapping key "delivery" already defined at line 9`},
		{"limits:", "---\nlimits:", `line 12: a second YAML document starts here`},
		{"  url", "\turl", `line 2: found character that cannot start any token (indent with spaces`},
		{clean, "# nothing yet\n", "the file is empty: run `postern init`"},
	} {
		_, err := config.Parse("postern.yaml", []byte(edited(t, c.old, c.with)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q\n got %v\nwant %s", c.with, err, c.want)
		}
	}
}

func TestEveryFaultIsReportedAtOnceAndNoneQuotesASecret(t *testing.T) {
	t.Parallel()
	_, err := config.Parse("postern.yaml", []byte(edited(t, "http://", "http://ops:hunter2@")+"secrets: hunter2\nadmin: {token: hunter2}\n"))
	if err == nil || strings.Count(err.Error(), "postern.yaml:") != 3 || strings.Contains(err.Error(), "hunter2") {
		t.Fatal(err)
	}
}

func TestSecretsComeFromVariablesAndFilesAsText(t *testing.T) {
	first, second := strings.Repeat("a", 32)+`: #"${NOT_EXPANDED}`, strings.Repeat("b", 32)
	t.Setenv("POSTERN_TEST_SECRET", first)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"secret":       "\ufeff" + second + "\r\n",
		"postern.yaml": clean + `secrets: ["${POSTERN_TEST_SECRET}", "${file:secret}"]` + "\ninbox: {preview: '$${kept}'}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.Load(filepath.Join(dir, "postern.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	got := slices.Concat(cfg.Secrets, []string{cfg.Inbox.Preview, string(cfg.DataDir)})
	if diff := cmp.Diff([]string{first, second, "${kept}", filepath.Join(dir, "postern-data")}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFileOverridesItsPresetKeyByKey(t *testing.T) {
	t.Parallel()
	cfg := parse(t, `
preset: Dendrite
upstream: {url: "http://127.0.0.1:8008"}
delivery: {wait: 3s}
recipients: false
routes:
  - {name: send, pending: {status: 429}}
  - {name: state, match: "PUT /state/{room}", room: "path:room", when_unsure: resend}`)
	send := cfg.Route("send")
	if len(cfg.Routes) != 3 || cfg.Recipients != nil || cfg.Delivery.Wait.Duration != 3*time.Second || cfg.Upstream.Probe.Target == "/" ||
		send.Pending.Status != 429 || send.Pending.Body == "" || send.BackendDedupe != nil || send.Lookup == nil || cfg.Route("redact").Pending.Status != 503 {
		t.Errorf("%+v\n%+v", cfg, send)
	}
}

func TestANumberOrTruthInAConditionMatchesWhole(t *testing.T) {
	t.Parallel()
	where := parse(t, edited(t, "report", "report\n    where: {'json:code': 0}")).Routes[0].Where
	if pattern := where[config.Field{Source: config.JSON, Name: "code"}]; !pattern.MatchString("0") || pattern.MatchString("10") {
		t.Error(pattern)
	}
}

func TestAnOriginIsReadAsABrowserSendsIt(t *testing.T) {
	t.Parallel()
	got := parse(t, clean+`origins: ["https://Chat.example.com:443/", "http://localhost:8080"]`).Origins
	if !slices.Equal(got, []string{"https://chat.example.com", "http://localhost:8080"}) {
		t.Error(got)
	}
}

func TestRaisingTheRolloutNeverDropsARoom(t *testing.T) {
	t.Parallel()
	counts := map[int]int{}
	for i := range 2000 {
		room, was := "room-"+time.Duration(i).String(), false
		for _, percent := range []int{0, 10, 50, 100} {
			now := (&config.Rollout{Percent: &percent}).Includes(room)
			if was && !now {
				t.Fatalf("%d%% drops %s", percent, room)
			}
			if was = now; now {
				counts[percent]++
			}
		}
	}
	if counts[0] != 0 || counts[10] < 150 || counts[10] > 250 || counts[50] < 900 || counts[50] > 1100 || counts[100] != 2000 {
		t.Error(counts)
	}
}

func TestARouteShowsTheFirstTemplateThatFits(t *testing.T) {
	t.Parallel()
	file := strings.Replace(clean, "POST /rooms/{room}", `["POST /rooms/{room}", "POST /{kind}/{room}"]`, 1)
	cfg, err := config.Parse("postern.yaml", []byte(file))
	if err != nil {
		t.Fatal(err)
	}
	for target, want := range map[string]string{"/rooms/ops?x=1": "/rooms/{room}", "/groups/ops": "/{kind}/{room}"} {
		if got := cfg.Routes[0].Template("POST", target); got != want {
			t.Errorf("%s shows as %s, want %s", target, got, want)
		}
	}
}

func TestEachStarterIsValid(t *testing.T) {
	t.Parallel()
	for _, preset := range append(config.Presets(), "") {
		text, err := config.Starter(preset, "https://chat.example.com/a: b")
		if err != nil {
			t.Fatal(err)
		}
		if cfg := parse(t, string(text)); cfg.Preset != preset || cfg.Upstream.URL.Path != "/a: b" {
			t.Errorf("%s", text)
		}
	}
	text, _ := config.Starter("", "http://127.0.0.1:9000")
	uncommented := strings.NewReplacer("# identity", "identity", "# recipients", "recipients", "#   ", "  ", "# mode", "mode", "# trusted", "trusted")
	if cfg := parse(t, uncommented.Replace(string(text))); cfg.Recipients == nil || cfg.Mode != config.ModeShadow || len(cfg.TrustedProxies) != 1 {
		t.Errorf("%+v", cfg)
	}
}
