package config

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzNoSpellingOfAPathSlipsPastItsRoute(f *testing.F) {
	f.Add("ops", uint16(0))
	f.Add("!a/b%2F:example.org", uint16(0xffff))
	f.Add("é ?#;", uint16(0x5a5a))
	var m Match
	if err := m.UnmarshalText([]byte("POST /api/rooms/{room}/messages.json?action=send")); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, room string, spelling uint16) {
		if room == "" || room == "." || room == ".." {
			return
		}
		spell := func(ways ...string) string {
			way := ways[int(spelling)%len(ways)]
			spelling /= uint16(len(ways))
			return way
		}
		slash := func() string { return spell("/", "//", "/./", "/x/%2e%2E/") }
		path := slash() + spell("api", "API", "%61pi") + slash() + "rooms" + slash() + url.PathEscape(room) + slash() +
			spell("messages.json", "Messages%2EJSON") + spell("", "/")
		query := spell("action=send", "a=%zz&action=SEND", "a=1;%61ction=send")
		if params, ok := m.Matches("POST", path, query); !ok || params["room"] != room {
			t.Fatalf("%s?%s gave %q, %t", path, query, params, ok)
		}
		if _, ok := m.Matches("POST", path, "action=list"); ok {
			t.Fatalf("%s matched without its query", path)
		}
	})
}

func FuzzAnyRouteMatchesAnyRequestAsItsStoredCopyDoes(f *testing.F) {
	f.Add("POST /api/rooms/{room}/messages", "/api/rooms/a%2Fb/messages", "")
	f.Add("put /send/pre{room}post?a=1&a=2", "/send/prepost", "a=1")
	f.Add("POST /K{a}K/../{b}", "/%", "%")
	f.Fuzz(func(t *testing.T, route, path, query string) {
		var m, stored Match
		if m.UnmarshalText([]byte(route)) != nil {
			return
		}
		text, _ := m.MarshalText()
		if err := stored.UnmarshalText(text); err != nil {
			t.Fatalf("%q is stored as %q: %v", route, text, err)
		}
		params, ok := m.Matches(m.Method, path, query)
		if _, same := stored.Matches(m.Method, path, query); same != ok && strings.TrimSpace(m.Path) == m.Path {
			t.Fatalf("%q and its copy %q differ on %s?%s", route, text, path, query)
		}
		for name, value := range params {
			if value == "" || !m.hasParam(name) {
				t.Fatalf("%q on %s gave %q", route, path, params)
			}
		}
	})
}
