package config

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

//go:embed presets/*.yaml
var presets embed.FS

// Presets lists the names of the built-in presets.
func Presets() []string {
	files, _ := fs.Glob(presets, "presets/*.yaml") // the pattern is valid
	for i, file := range files {
		files[i] = strings.TrimSuffix(filepath.Base(file), ".yaml")
	}
	return files
}

// Load reads and validates a file.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse lays the file's preset over the defaults, and the file over both, and validates the result.
// Relative paths start at name's folder. The error has one line for each fault, with its position.
func Parse(name string, data []byte) (*Config, error) {
	root, err := parseYAML(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	dir, err := filepath.Abs(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	d := &decoder{dir: dir, places: map[string]place{"": {name, 1, 1}}}
	c := defaults()
	c.DataDir = d.resolve(string(c.DataDir))
	if node := valueOf(root, "preset"); node != nil {
		d.file = name
		d.applyPreset(node, c)
	}
	d.document(name, root, c)
	if len(d.faults) == 0 {
		d.validate(c)
	}
	if err := errors.Join(d.faults...); err != nil {
		return nil, err
	}
	return c, nil
}

func (d *decoder) applyPreset(node *yaml.Node, c *Config) {
	name, ok := d.scalar(node, "preset")
	if !ok || name == "" {
		return
	}
	data, err := presets.ReadFile("presets/" + strings.ToLower(name) + ".yaml")
	if err != nil {
		d.failAt(node, "preset", "there is no preset %q: choose from %s", name, strings.Join(Presets(), ", "))
		return
	}
	root, err := parseYAML(data)
	if err != nil {
		d.failAt(node, "preset", "%v", err)
		return
	}
	if base := valueOf(root, "preset"); base != nil {
		d.applyPreset(base, c)
	}
	d.document("preset "+name, root, c)
}
