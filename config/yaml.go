package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
)

// parseYAML returns the one document in data that is not empty.
func parseYAML(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := stream.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty: run `postern init` to write one")
		case errors.Is(err, io.EOF):
			// Decoding in full finds anchors that contain themselves, and keys that are given twice.
			return root, withAdvice(root.Decode(new(any)))
		case err != nil:
			return nil, withAdvice(err)
		case isNull(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts here: remove the --- before it", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

func withAdvice(syntax error) error {
	if syntax == nil {
		return nil
	}
	return fmt.Errorf("%w (indent with spaces, give each key once, and quote values that hold { } [ ] or \": \")", syntax)
}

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
	n = resolveAlias(n)
	if n.Kind != yaml.MappingNode {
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
