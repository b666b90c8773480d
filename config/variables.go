package config

import (
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var variable = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// scalar returns n's text with ${VAR}, ${VAR:-default} and ${file:path} expanded. $${ stands for ${.
func (d *decoder) scalar(n *yaml.Node, key string) (text string, ok bool) {
	if n.Kind != yaml.ScalarNode {
		d.failAt(n, key, "expected one value here; quote it if it holds { } [ ] or \": \"")
		return "", false
	}
	faults := len(d.faults)
	text = variable.ReplaceAllStringFunc(n.Value, func(ref string) string {
		if strings.HasPrefix(ref, "$$") {
			return ref[1:]
		}
		name := ref[2 : len(ref)-1]
		if path, ok := strings.CutPrefix(name, "file:"); ok {
			content, err := os.ReadFile(string(d.resolve(path)))
			if err != nil {
				d.failAt(n, key, "%v", err)
			}
			return strings.Trim(string(content), "\ufeff \t\r\n")
		}
		name, fallback, optional := strings.Cut(name, ":-")
		if value := os.Getenv(name); value != "" {
			return value
		}
		if !optional {
			d.failAt(n, key, "the environment variable %s is not set: set it, or write ${%[1]s:-default}", name)
		}
		return fallback
	})
	return text, len(d.faults) == faults
}
