package backend

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/postern/postern/config"
)

var fuzzedTypes = []string{"application/json", urlencoded, "multipart/form-data; boundary=b"}

func FuzzAnySelectorReadsAnyMessageAndChangesOnlyAClone(f *testing.F) {
	f.Add("json:a.b", "a=1", `{"a": {"b": 12345678901234567890}}`, "v", uint8(0))
	f.Add("json:members.#.id", "", `{"members": [{"id": 1}]}`, "v", uint8(0))
	f.Add("query:a b", "a+b=1;c=%zz&a%20b=2", "", "x&y=z", uint8(1))
	f.Add("form:a", "", "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--b--", "\n--b", uint8(2))
	f.Fuzz(func(t *testing.T, selector, query, body, value string, media uint8) {
		var field config.Field
		if field.UnmarshalText([]byte(selector)) != nil {
			return
		}
		s := config.Selector{field}
		m := &Message{Target: "/?" + query, Body: []byte(body), Header: http.Header{"Content-Type": {fuzzedTypes[int(media)%3]}, "Cookie": {query}}}
		before := m.Values(field)
		_, _ = m.List(s)
		_ = m.CheckFields(s)
		if field.Source == config.JSON && (m.CheckBody(true) != nil || bytes.ContainsAny([]byte(field.Name), "0123456789")) {
			return // a post like this is refused; and to write to an index is to make an array that long
		}
		changed := m.Clone()
		took := changed.Set(field, value)
		if took && field.Source != config.Cookie && !slices.Equal(changed.Values(field), []string{value}) {
			t.Fatalf("%s was set to %q, and reads %q", field, value, changed.Values(field))
		}
		if string(m.Body) != body || !slices.Equal(m.Values(field), before) {
			t.Fatalf("setting %s on a clone changed the original", field)
		}
	})
}

func FuzzPosternReadsTheSameRoomAsAGoBackend(f *testing.F) {
	f.Add(`{"room": "a", "Room": "b"}`, "room=a&room=b")
	f.Add(`{"r\u006fom": "a\ud800", "text": {"room": "b"}}`, "r%6Fom=a+b&x=1")
	f.Add(`{"room": "a"}`, "x=1;room=b")
	f.Fuzz(func(t *testing.T, body, query string) {
		m := &Message{Target: "/?" + query, Body: []byte(body), Header: http.Header{"Content-Type": {"application/json"}}}
		read := func(source config.Source) (string, bool) {
			s := config.Selector{{Source: source, Name: "room"}}
			return m.Get(s), m.CheckBody(true) == nil && m.CheckFields(s) == nil && m.Get(s) != "" && utf8.ValidString(m.Get(s))
		}
		var parsed struct{ Room *string }
		if room, taken := read(config.JSON); taken && json.Unmarshal(m.Body, &parsed) == nil && parsed.Room != nil && *parsed.Room != room {
			t.Fatalf("in %s Postern reads %q, and the backend %q", body, room, *parsed.Room)
		}
		values, err := url.ParseQuery(query)
		if room, taken := read(config.Query); taken && err == nil && !slices.Equal(values["room"], []string{room}) {
			t.Fatalf("in %s Postern reads %q, and the backend %q", query, room, values["room"])
		}
	})
}
