package config

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Match recognises requests, as in POST /api/rooms/{room}/messages or POST /chat.php?action=send.
type Match struct {
	Method string
	Path   string // as written: a template that is safe to log

	segments []segment
	query    url.Values
}

// segment is literal text, with a parameter between prefix and suffix if param is set.
type segment struct{ prefix, param, suffix string }

var segmentSyntax = regexp.MustCompile(`^([^{}]*)(?:\{(\w+)\}([^{}]*))?$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Match) UnmarshalText(text []byte) error {
	method, target, err := splitRequestLine(string(text))
	if err != nil {
		return err
	}
	path, query, _ := strings.Cut(target, "?")
	*m = Match{Method: method, Path: path}
	if m.query, err = url.ParseQuery(query); err != nil {
		return fmt.Errorf("the query of %q: %w", text, err)
	}
	if strings.ContainsAny(query, "{}") {
		return fmt.Errorf("%q has a {name} in its query: leave that pair out, and select it as in query:room", text)
	}
	for _, s := range normalise(path) {
		if s == "*" || s[0] == ':' {
			return fmt.Errorf("%q would match only itself: write a parameter in braces, as in {room}", s)
		}
		parts := segmentSyntax.FindStringSubmatch(s)
		if parts == nil {
			return fmt.Errorf("%q is not a path segment: write text with at most one {name}", s)
		}
		m.segments = append(m.segments, segment{parts[1], parts[2], parts[3]})
	}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (m Match) MarshalText() ([]byte, error) {
	return []byte(strings.TrimSuffix(m.Method+" "+m.Path+"?"+m.query.Encode(), "?")), nil
}

// Matches reports whether a request is of this kind, and returns its path parameters. Empty and
// dot segments, escapes and the letter case of literal text make no difference, since they make
// none to some backends. Some even take %2F for a slash, or drop a ;jsessionid=… from a segment.
func (m *Match) Matches(method, rawPath, rawQuery string) (params map[string]string, ok bool) {
	if !strings.EqualFold(method, m.Method) {
		return nil, false
	}
	params, ok = m.bind(normalise(rawPath))
	if !ok && strings.Contains(rawPath, "%2") {
		params, ok = m.bind(normalise(escapedSlashes.Replace(rawPath)))
	}
	if !ok && strings.Contains(rawPath, ";") {
		params, ok = m.bind(normalise(segmentParameters.ReplaceAllString(rawPath, "")))
	}
	if !ok || len(m.query) == 0 {
		return params, ok
	}
	query, _ := url.ParseQuery(strings.ReplaceAll(rawQuery, ";", "&")) // keeps the pairs that do parse
	for name, want := range m.query {
		if !slices.ContainsFunc(query[name], func(v string) bool { return strings.EqualFold(v, want[0]) }) {
			return nil, false
		}
	}
	return params, true
}

var (
	escapedSlashes    = strings.NewReplacer("%2F", "/", "%2f", "/")
	segmentParameters = regexp.MustCompile(`;[^/]*`)
)

func (m *Match) bind(path []string) (map[string]string, bool) {
	if len(path) != len(m.segments) {
		return nil, false
	}
	params := make(map[string]string, 2)
	for i, s := range m.segments {
		from, to := len(s.prefix), len(path[i])-len(s.suffix)
		if from > to || (from == to) != (s.param == "") ||
			!strings.EqualFold(path[i][:from], s.prefix) || !strings.EqualFold(path[i][to:], s.suffix) {
			return nil, false
		}
		if s.param != "" {
			params[s.param] = path[i][from:to]
		}
	}
	return params, true
}

func (m *Match) hasParam(name string) bool {
	return slices.ContainsFunc(m.segments, func(s segment) bool { return s.param == name })
}

// normalise splits a raw path, decodes each segment once, and resolves empty and dot segments.
func normalise(rawPath string) []string {
	segments := make([]string, 0, 8)
	for s := range strings.SplitSeq(rawPath, "/") {
		if decoded, err := url.PathUnescape(s); err == nil {
			s = decoded
		}
		switch s {
		case "", ".":
		case "..":
			segments = segments[:max(len(segments)-1, 0)]
		default:
			segments = append(segments, s)
		}
	}
	return segments
}
