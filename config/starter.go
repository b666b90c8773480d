package config

import (
	"bytes"
	_ "embed"
	"strings"
	"text/template"
)

//go:embed starter.yaml.tmpl
var starterText string

// Starter returns a short commented file to begin with: for a preset or, with none, for a custom API.
func Starter(preset, upstream string) ([]byte, error) {
	var file bytes.Buffer
	values := map[string]string{"Preset": strings.ToLower(preset), "Upstream": upstream}
	if err := template.Must(template.New("").Parse(starterText)).Execute(&file, values); err != nil {
		return nil, err
	}
	if _, err := Parse("the new file", file.Bytes()); err != nil {
		return nil, err
	}
	return file.Bytes(), nil
}
