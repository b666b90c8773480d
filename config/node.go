package config

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's entries, and reports n if it is something else.
func (d *decoder) pairs(n *yaml.Node, key string) []pair {
	if n.Kind != yaml.MappingNode {
		d.failAt(n, key, "expected keys and values here, each as `key: value` with a space after the colon")
	}
	return entries(n)
}

// entries returns a mapping's own entries, and then those of its << merges that it does not override.
func entries(n *yaml.Node) []pair {
	if n = resolveAlias(n); n.Kind != yaml.MappingNode {
		return nil
	}
	var all []pair
	var merged []*yaml.Node
	for p := range slices.Chunk(n.Content, 2) {
		switch {
		case p[0].Tag != "!!merge":
			all = append(all, pair{p[0], p[1]})
		case p[1].Kind == yaml.SequenceNode:
			merged = p[1].Content
		default:
			merged = p[1:]
		}
	}
	for _, source := range merged {
		for _, p := range entries(source) {
			if !slices.ContainsFunc(all, func(own pair) bool { return own.key.Value == p.key.Value }) {
				all = append(all, p)
			}
		}
	}
	return all
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for _, p := range entries(mapping) {
		if p.key.Value == key && !isNull(p.value) {
			return resolveAlias(p.value)
		}
	}
	return nil
}

func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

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
