package proxy

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
)

const (
	maxRoom = 1024
	// maxWait bounds the wait that a client can ask for.
	maxWait = 60 * time.Second
)

// Candidate is a route that a request's method and target fit.
type Candidate struct {
	Route    *config.Route
	Template string
	Params   map[string]string
}

// Candidates returns the routes that a request may be a post on, in the file's order.
func Candidates(cfg *config.Config, method, target string) []Candidate {
	path, query, _ := strings.Cut(target, "?")
	var found []Candidate
	for _, route := range cfg.Routes {
		for i := range route.Match {
			if params, ok := route.Match[i].Matches(method, path, query); ok {
				found = append(found, Candidate{route, route.Match[i].Path, params})
				break
			}
		}
	}
	return found
}

// Choose returns the first candidate whose conditions a request meets, and gives the request its parameters.
// With none, the request is not a post.
func Choose(candidates []Candidate, request *backend.Message) (Candidate, bool) {
	for _, c := range candidates {
		request.Params = c.Params
		if request.Satisfies(c.Route.Where) {
			return c, true
		}
	}
	return Candidate{}, false
}

// Extract returns a post's room and key. With a Problem, it still returns the room if it found one.
func Extract(cfg *config.Config, route *config.Route, request *backend.Message) (room, key string, _ *Problem) {
	room, key = request.Get(route.Room), backend.Unquote(request.Get(route.Key))
	read := []config.Selector{route.Room, route.Key, cfg.Identity.Credentials, cfg.Identity.Asserted()}
	readsJSON, readsForm := false, false
	for _, s := range read {
		readsJSON, readsForm = readsJSON || s.Reads(config.JSON), readsForm || s.Reads(config.Form)
	}
	if request.Encoded() && (readsJSON || readsForm) { // the backend would find a room, key or sender that Postern cannot see
		return room, "", badRequest("bad_body", "Postern reads fields in this route's body, so send it without a Content-Encoding")
	}
	if err := request.CheckBody(readsJSON); err != nil {
		return room, "", badRequest("bad_body", err.Error())
	}
	if err := request.CheckFields(read...); err != nil {
		return room, "", badRequest("ambiguous_field", err.Error())
	}
	switch {
	case room == "":
		return "", "", badRequest("no_room", fmt.Sprintf("the post names no room in %s", route.Room))
	case len(room) > maxRoom || room == "." || room == ".." || !printable(room):
		return "", "", badRequest("bad_room", fmt.Sprintf("a room must be printable UTF-8 of at most %d bytes, and not . or ..", maxRoom))
	case len(key) > cfg.Limits.Key:
		return room, "", badRequest("key_too_long", fmt.Sprintf("the key in %s has %d bytes, and the limit is %d", route.Key, len(key), cfg.Limits.Key))
	case !printable(key):
		return room, "", badRequest("bad_key", fmt.Sprintf("the key in %s must be printable UTF-8", route.Key))
	}
	return room, key, nil
}

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// preference is what a client's Prefer header asks of Postern (RFC 7240).
type preference struct {
	async bool
	wait  time.Duration
}

// takePreference reads the preferences that are Postern's to honour, and leaves the rest for the backend.
func takePreference(header http.Header, wait time.Duration) preference {
	var pref preference
	var rest []string
	asked := time.Duration(-1)
	for list := strings.Join(header["Prefer"], ","); list != ""; {
		var item string
		item, list = cutItem(list)
		token, _, _ := strings.Cut(item, ";")
		name, value, _ := strings.Cut(token, "=")
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "respond-async":
			pref.async = true
		case "wait":
			if seconds, err := strconv.ParseUint(strings.Trim(value, " \t\""), 10, 32); err == nil && asked < 0 {
				asked = min(time.Duration(seconds)*time.Second, max(maxWait, wait))
			}
		case "":
		default:
			rest = append(rest, strings.TrimSpace(item))
		}
	}
	delete(header, "Prefer")
	if len(rest) > 0 {
		header.Set("Prefer", strings.Join(rest, ", "))
	}
	if asked >= 0 {
		pref.wait = asked
	} else if !pref.async {
		pref.wait = wait
	}
	return pref
}

// cutItem cuts a header's list at its first comma that is not in a quoted string.
func cutItem(list string) (item, rest string) {
	for i, quoted := 0, false; i < len(list); i++ {
		switch c := list[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case c == ',' && !quoted:
			return list[:i], list[i+1:]
		}
	}
	return list, ""
}
