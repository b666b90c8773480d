package config_test

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/config"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func glob(patterns ...string) (files []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern)
		files = append(files, found...)
	}
	return files
}

// underFragments is what a block in the manual may leave out.
const underFragments = `
upstream: {url: "http://127.0.0.1:9000"}
secrets: ["${POSTERN_SECRET}"]
identity: {request: GET /api/me, user: "json:id"}
routes: [{name: post, match: "POST /api/rooms/{room}/messages", room: "path:room", event_id: "json:id", when_unsure: report}]
`

var (
	yamlBlock = regexp.MustCompile("(?ms)^ *```yaml\n(.*?)^ *```")
	reference = regexp.MustCompile(`\$\{(file:[^}]*|\w+)\}`)
	pemFile   = regexp.MustCompile(`[\w./-]+\.(pem|crt|key)\b`)
)

// A block that is fenced as yaml is Postern's. YAML for any other program is fenced as yml.
func TestEveryYAMLBlockInTheManualLoads(t *testing.T) {
	t.Parallel()
	certificate, blocks := writeCertificate(t), 0
	for _, file := range glob("../README.md", "../docs/*.md") {
		for i, block := range yamlBlock.FindAllSubmatch(read(t, file), -1) {
			blocks++
			var fragment, base map[string]any
			if err := yaml.Unmarshal(block[1], &fragment); err != nil {
				t.Errorf("%s, block %d: %v", file, i+1, err)
				continue
			}
			_ = yaml.Unmarshal([]byte(underFragments), &base)
			identity, _ := fragment["identity"].(map[string]any)
			if fragment["preset"] != nil || identity["user"] != nil {
				delete(base, "identity")
			}
			if fragment["preset"] != nil {
				delete(base, "routes")
			}
			text, _ := json.Marshal(merge(base, fragment))
			text = pemFile.ReplaceAllLiteral(reference.ReplaceAll(text, bytes.Repeat([]byte("s"), 40)), []byte(certificate))
			if _, err := config.Parse(fmt.Sprintf("%s, block %d", file, i+1), text); err != nil {
				t.Error(err)
			}
		}
	}
	if blocks == 0 {
		t.Error("found no blocks")
	}
}

// merge lays over on under. Each route in a list is laid on the first one under it.
func merge(under, over any) any {
	if routes, ok := under.([]any); ok {
		if list, ok := over.([]any); ok {
			for i := range list {
				list[i] = merge(routes[0], list[i])
			}
		}
	}
	section, isSection := over.(map[string]any)
	if base, ok := under.(map[string]any); ok && isSection {
		for name, value := range base {
			if own, given := section[name]; given {
				value = merge(value, own)
			}
			section[name] = value
		}
	}
	return over
}

// writeCertificate returns a file that serves as a certificate, its key and its authority.
func writeCertificate(t *testing.T) string {
	t.Helper()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	path := filepath.Join(t.TempDir(), "both")
	text := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheManualNamesEverySetting(t *testing.T) {
	t.Parallel()
	manual := string(read(t, "../docs/configuration.md"))
	var walk func(reflect.Type, string)
	walk = func(kind reflect.Type, parent string) {
		for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, kind.Kind()) {
			kind = kind.Elem()
		}
		if kind.Kind() != reflect.Struct {
			return
		}
		for name, field := range config.Keys(kind) {
			if !regexp.MustCompile("[`.]" + name + "[`.]").MatchString(manual) {
				t.Errorf("docs/configuration.md lacks %s%s", parent, name)
			}
			walk(field.Type, parent+name+".")
		}
	}
	walk(reflect.TypeFor[config.Config](), "")
}

func TestThePublishedSchemaIsCurrent(t *testing.T) {
	t.Parallel()
	if !bytes.Equal(read(t, "../docs/postern.schema.json"), config.Schema()) {
		t.Error("run: go run ./cmd/postern schema > docs/postern.schema.json")
	}
}

func TestTheSchemaPassesGoodFilesAndCatchesSlips(t *testing.T) {
	t.Parallel()
	schema, err := jsonschema.NewCompiler().Compile("../docs/postern.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text []byte) error {
		var value any
		if err := yaml.Unmarshal(regexp.MustCompile(`(?m)^( +)(\d+):`).ReplaceAll(text, []byte(`$1"$2":`)), &value); err != nil { // JSON's keys are strings
			t.Fatal(err)
		}
		return schema.Validate(value)
	}
	for _, file := range glob("presets/*.yaml", "../docs/examples/*.yaml") {
		if err := validate(read(t, file)); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
	for _, slip := range []string{"upstrem: {}", "mode: shadwo", "routes: [{lookup: {itms: x}}]", "delivery: 10s", "limits: {key: [1]}"} {
		if validate([]byte(slip)) == nil {
			t.Errorf("the schema allows %s", slip)
		}
	}
}
