package backend

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/postern/postern/config"
)

// Message is an HTTP request or reply, whole and in memory: what selectors read, and what is sealed and stored.
// Reading one is safe from many goroutines. Set is for a Clone.
type Message struct {
	Method string            `cbor:"1,keyasint,omitempty"`
	Target string            `cbor:"2,keyasint,omitempty"` // the path and query, byte for byte
	Host   string            `cbor:"3,keyasint,omitempty"`
	Params map[string]string `cbor:"4,keyasint,omitempty"` // the route's path parameters, decoded
	Status int               `cbor:"5,keyasint,omitempty"`
	Header http.Header       `cbor:"6,keyasint,omitempty"`
	Body   []byte            `cbor:"7,keyasint,omitempty"`
}

// Clone returns a copy that can be changed.
func (m *Message) Clone() *Message {
	c := *m
	c.Header = maps.Clone(m.Header)
	if c.Header == nil { // a header's values are replaced, never changed
		c.Header = http.Header{}
	}
	return &c
}

// Get returns the first of the selector's fields that is present and not empty.
func (m *Message) Get(s config.Selector) string {
	for _, f := range s {
		if values := m.Values(f); len(values) > 0 && values[0] != "" {
			return values[0]
		}
	}
	return ""
}

// List is Get for a list. It reports false if none of the fields is there; an empty JSON array is there.
func (m *Message) List(s config.Selector) (list []string, found bool) {
	for _, f := range s {
		if f.Source != config.JSON {
			list = m.Values(f)
		} else if value := m.json(f.Name); value.Type != gjson.Null {
			found = true
			for _, item := range value.Array() {
				list = append(list, text(item))
			}
		}
		list = slices.DeleteFunc(slices.Clone(list), func(v string) bool { return v == "" })
		if len(list) > 0 {
			return list, true
		}
	}
	return nil, found
}

// Values returns each value of one field.
func (m *Message) Values(f config.Field) []string {
	switch f.Source {
	case config.Header:
		return m.Header[f.Name]
	case config.Param:
		if value, ok := m.Params[f.Name]; ok {
			return []string{value}
		}
	case config.JSON:
		if value := m.json(f.Name); value.Exists() {
			return []string{text(value)}
		}
	case config.Const:
		return []string{f.Name}
	case config.Query, config.Cookie, config.Form:
		var values []string
		for _, p := range m.pairs(f.Source) {
			if p.name == f.Name {
				values = append(values, p.value)
			}
		}
		return values
	}
	return nil
}

// Set replaces a field's values, and with none removes it. All else keeps its bytes.
// It reports false if the message has no place for the field.
func (m *Message) Set(f config.Field, values ...string) bool {
	switch f.Source {
	case config.Header:
		m.Header[f.Name] = values
		if len(values) == 0 {
			delete(m.Header, f.Name)
		}
		return true
	case config.JSON:
		return m.setJSON(f.Name, values)
	case config.Query, config.Cookie, config.Form:
		return m.setPairs(f, values)
	case config.Param, config.Const:
	}
	return false
}

// Fill makes sure that the selector finds something, by writing value to the first field
// that has room for it. It returns what the selector then finds.
func (m *Message) Fill(s config.Selector, value string) string {
	if found := m.Get(s); found != "" {
		return found
	}
	if slices.ContainsFunc(s, func(f config.Field) bool { return m.Set(f, value) }) {
		return value
	}
	return ""
}

// CopyFields gives m the values that the selector's fields have in another message.
func (m *Message) CopyFields(from *Message, s config.Selector) {
	for _, f := range s {
		if values := from.Values(f); !slices.Equal(values, m.Values(f)) {
			m.Set(f, values...)
		}
	}
}

// Satisfies reports whether each of the condition's fields matches.
func (m *Message) Satisfies(c config.Condition) bool {
	for f, pattern := range c {
		if !pattern.MatchString(m.Get(config.Selector{f})) {
			return false
		}
	}
	return true
}

// Plain returns a reply with its body decoded, if that was gzipped.
func (m *Message) Plain() (*Message, error) {
	if !strings.EqualFold(m.Header.Get("Content-Encoding"), "gzip") || len(m.Body) == 0 {
		return m, nil
	}
	r, err := gzip.NewReader(bytes.NewReader(m.Body))
	if err != nil {
		return nil, err
	}
	plain := m.Clone()
	plain.Header.Del("Content-Encoding")
	plain.Body, err = readAtMost(r, -1, maxReply)
	return plain, err
}

func readAtMost(r io.Reader, length, limit int64) ([]byte, error) {
	if length > limit {
		return nil, errLongReply
	}
	if length >= 0 {
		body := make([]byte, length)
		_, err := io.ReadFull(r, body)
		return body, err
	}
	body, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(body)) > limit {
		return nil, errLongReply
	}
	return body, err
}

// jsonBody is the body without the byte-order mark that some PHP files print first.
func (m *Message) jsonBody() []byte { return bytes.TrimPrefix(m.Body, []byte("\ufeff")) }

// LooksLikeJSON goes by the body, since some backends ignore Content-Type.
func (m *Message) LooksLikeJSON() bool {
	body := bytes.TrimLeft(m.jsonBody(), " \t\r\n")
	return len(body) > 0 && (body[0] == '{' || body[0] == '[')
}

func (m *Message) json(path string) gjson.Result {
	if !m.LooksLikeJSON() {
		return gjson.Result{}
	}
	return gjson.GetBytes(m.jsonBody(), path)
}

func (m *Message) setJSON(path string, values []string) bool {
	if !m.LooksLikeJSON() {
		return false
	}
	body, err := sjson.DeleteBytes(m.jsonBody(), path)
	if len(values) > 0 {
		body, err = sjson.SetBytes(m.jsonBody(), path, values[0])
	}
	if err == nil {
		m.Body = body
	}
	return err == nil && (len(values) == 0 || text(m.json(path)) == values[0])
}

// text keeps every digit of a number.
func text(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.String()
}
