package backend

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
)

// Encoded reports whether the body is compressed, which hides its fields.
func (m *Message) Encoded() bool {
	return slices.ContainsFunc(m.Header["Content-Encoding"], func(coding string) bool { return coding != "" && !strings.EqualFold(coding, "identity") })
}

// CheckBody refuses a body that is not the JSON or the form that it claims, or is read, to be.
func (m *Message) CheckBody(readsJSON bool) error {
	media, boundary := m.mediaType()
	if len(m.Body) == 0 || m.Encoded() {
		return nil
	}
	if (strings.HasSuffix(media, "json") || readsJSON && m.LooksLikeJSON()) && !json.Valid(m.jsonBody()) {
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(m.jsonBody(), new(json.RawMessage))); ok {
			return fmt.Errorf("the body is not valid JSON: see byte %d", syntax.Offset)
		}
	}
	if boundary != "" {
		if _, err := m.form(); err != nil {
			return errors.New("the body is not a valid multipart form")
		}
	}
	return nil
}

// CheckFields refuses a request in which the backend might find other values than Postern does:
// one that gives a field twice, or in another letter case.
func (m *Message) CheckFields(selectors ...config.Selector) error {
	for _, s := range selectors {
		for _, f := range s {
			if !m.unambiguous(f) {
				return fmt.Errorf("%s is given twice, or in another letter case or spelling", f)
			}
		}
	}
	return nil
}

func (m *Message) unambiguous(f config.Field) bool {
	switch f.Source {
	case config.Header:
		for name := range m.Header { // CGI and PHP read X_User as X-User
			if len(name) == len(f.Name) && name != f.Name && strings.EqualFold(strings.ReplaceAll(name, "_", "-"), strings.ReplaceAll(f.Name, "_", "-")) {
				return false
			}
		}
		return len(m.Header[f.Name]) <= 1 || f.Name == "Cookie"
	case config.Query, config.Form:
		return m.onePair(f)
	case config.JSON:
		return m.oneMember(f.Name)
	default: // a browser may rightly send two cookies of one name
		return true
	}
}

// onePair allows for backends that read the query and the form as one, and for those that split at semicolons too.
func (m *Message) onePair(f config.Field) bool {
	values := m.Values(f)
	for _, source := range []config.Source{config.Query, config.Form} {
		var names []string
		for _, p := range m.pairs(source) {
			if alike(p.name, f.Name) && len(values) > 0 && p.value != values[0] {
				return false
			}
			names = append(names, p.name)
			if _, rest, ok := strings.Cut(p.raw, ";"); ok {
				for _, hidden := range splitPairs(rest, ";", unescape) {
					names = append(names, hidden.name, hidden.name)
				}
			}
		}
		if !once(names, f.Name, alike) {
			return false
		}
	}
	return true
}

// oneMember checks each object on the way down a JSON path.
func (m *Message) oneMember(path string) bool {
	for _, step := range pathStep.FindAllStringIndex(path, -1) {
		parent := m.json("@this")
		if step[0] > 0 {
			parent = m.json(path[:step[0]-1])
		}
		var names []string
		parent.ForEach(func(key, _ gjson.Result) bool { names = append(names, key.Str); return true })
		if !once(names, strings.ReplaceAll(path[step[0]:step[1]], `\`, ""), strings.EqualFold) {
			return false
		}
	}
	return true
}

var pathStep = regexp.MustCompile(`(\\.|[^.|\\])+`)

// once reports whether name is among names at most once, and spelled just so.
func once(names []string, name string, same func(a, b string) bool) bool {
	names = slices.DeleteFunc(names, func(n string) bool { return !same(n, name) })
	return len(names) == 0 || len(names) == 1 && names[0] == name
}

// alike reports whether a backend may read a pair of the given name as the wanted one. PHP drops leading
// spaces, turns dots and spaces into underscores, and lets name[…] overwrite name.
func alike(given, wanted string) bool {
	given, wanted = underscores.Replace(strings.TrimLeft(given, " ")), underscores.Replace(wanted)
	list, _, _ := strings.Cut(given, "[")
	return strings.EqualFold(given, wanted) || strings.EqualFold(list, wanted)
}

var underscores = strings.NewReplacer(".", "_", " ", "_")

// Digest is the same for two requests that say the same, whatever they have in the ignored fields,
// their headers, the spelling of their paths or their multipart boundaries.
func (m *Message) Digest(ignored ...config.Selector) string {
	for _, s := range ignored {
		for _, f := range s {
			if f.Source != config.Header && f.Source != config.Cookie && len(m.Values(f)) > 0 {
				m = m.Clone()
				m.Set(f)
			}
		}
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(m.Params)) {
		parts = append(parts, m.Params[name])
	}
	form := m.pairs(config.Form)
	for _, p := range append(m.pairs(config.Query), form...) {
		parts = append(parts, p.name, p.value, p.header.Get("Content-Disposition"))
	}
	digest := sha256.New()
	digest.Write(store.Join(parts...))
	if len(form) == 0 {
		digest.Write(m.Body)
	}
	return string(digest.Sum(nil))
}
