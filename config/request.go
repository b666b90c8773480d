package config

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// Request is a call that Postern makes to the backend, as in GET /api/rooms/{room}/members.
// {name|json} stands for the value as a JSON string, for a query parameter that holds JSON.
type Request struct {
	Method, Target string
}

var (
	requestLine = regexp.MustCompile(`^\s*([A-Za-z]+)\s+(/[^\r\n]*?)\s*$`)
	placeholder = regexp.MustCompile(`\{(\w+)(\|json)?\}`)
	unsafeInURL = regexp.MustCompile(`[^A-Za-z0-9\-._~!$&'()*+,;=:@/?%]`)
)

func splitRequestLine(text string) (method, target string, err error) {
	parts := requestLine.FindStringSubmatch(text)
	if parts == nil {
		return "", "", fmt.Errorf("%q is not a request: write a method and a path, as in GET /api/me", text)
	}
	return strings.ToUpper(parts[1]), parts[2], nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Request) UnmarshalText(text []byte) (err error) {
	r.Method, r.Target, err = splitRequestLine(string(text))
	return err
}

// MarshalText implements encoding.TextMarshaler.
func (r Request) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r Request) String() string { return r.Method + " " + r.Target }

// IsZero reports whether the request was left out.
func (r Request) IsZero() bool { return r.Method == "" }

// Expand returns the target with each placeholder replaced by its escaped value.
func (r Request) Expand(values map[string]string) (string, error) {
	var target strings.Builder
	literal := func(text string) { target.WriteString(unsafeInURL.ReplaceAllStringFunc(text, url.PathEscape)) }
	done := 0
	for _, at := range placeholder.FindAllStringSubmatchIndex(r.Target, -1) {
		name := r.Target[at[2]:at[3]]
		value := values[name]
		if value == "" || value == "." || value == ".." {
			return "", fmt.Errorf("%s %q cannot be put into a URL", name, value)
		}
		if at[4] >= 0 {
			quoted, _ := json.Marshal(value) // a string always marshals
			value = string(quoted)
		}
		literal(r.Target[done:at[0]])
		target.WriteString(strings.ReplaceAll(url.QueryEscape(value), "+", "%20"))
		done = at[1]
	}
	literal(r.Target[done:])
	return target.String(), nil
}
