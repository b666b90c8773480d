package config

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Source is the part of an HTTP message that a Field reads.
type Source string

// The sources.
const (
	Param  Source = "path"
	Query  Source = "query"
	Header Source = "header"
	Cookie Source = "cookie"
	Form   Source = "form"
	JSON   Source = "json"
	Const  Source = "const"
)

// Field names one value in a request or a reply, as in header:Authorization.
type Field struct {
	Source Source
	Name   string
}

// Selector is a list of fields, of which the first that is present and not empty wins.
type Selector []Field

func (f Field) String() string { return string(f.Source) + ":" + f.Name }

// MarshalText implements encoding.TextMarshaler.
func (f Field) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Field) UnmarshalText(text []byte) error {
	source, name, _ := strings.Cut(string(text), ":")
	f.Source, f.Name = Source(strings.ToLower(strings.TrimSpace(source))), strings.TrimSpace(name)
	if f.Name == "" || !slices.Contains([]Source{Param, Query, Header, Cookie, Form, JSON, Const}, f.Source) {
		return fmt.Errorf("%q is not a selector: write path:, query:, header:, cookie:, form:, json: or const: and then a name, as in json:id", text)
	}
	if (f.Source == Header || f.Source == Cookie) && !httpguts.ValidHeaderFieldName(f.Name) {
		return fmt.Errorf("%q is not a valid %s name", f.Name, f.Source)
	}
	if f.Source == Header {
		f.Name = http.CanonicalHeaderKey(f.Name)
	}
	return nil
}

func (s Selector) String() string {
	names := make([]string, len(s))
	for i, f := range s {
		names[i] = f.String()
	}
	return strings.Join(names, " or ")
}

// Reads reports whether any of the selector's fields is in one of the sources.
func (s Selector) Reads(sources ...Source) bool {
	return slices.ContainsFunc(s, func(f Field) bool { return slices.Contains(sources, f.Source) })
}

// Regexp is a regular expression in RE2 syntax.
type Regexp = regexp.Regexp
