package config

import (
	"fmt"
	"slices"
	"strconv"
)

// validateRoute checks a route, and fills in the settings whose defaults depend on others.
func (d *decoder) validateRoute(c *Config, r *Route, key string) {
	d.require(r.Name != "", key+".name", "required: a short name that never changes, as in post")
	d.require(r.Name == "" || c.Route(r.Name) == r, key+".name", "another route is named %q", r.Name)
	d.require(len(r.Match) > 0, key+".match", "required, as in POST /api/rooms/{room}/messages")
	d.require(len(r.Room) > 0, key+".room", "required: say where the post names its room, as in path:room or json:channel_id")
	for _, f := range r.Key {
		d.require(f.Source != Param || slices.ContainsFunc(r.Match, func(m Match) bool { return m.hasParam(f.Name) }),
			key+".key", "match has no {%s}", f.Name)
	}
	for _, m := range r.Match {
		d.require(len(r.Room) == 0 || slices.ContainsFunc(r.Room, func(f Field) bool { return f.Source != Param || m.hasParam(f.Name) }),
			key+".match", "%s %s has no place for %s: put that name in the path, in braces", m.Method, m.Path, r.Room)
	}
	d.require(!r.Key.Reads(Const), key+".key", "a constant key would make every post a repeat of the first")
	d.require(!r.Strip.Reads(Param, Const), key+".strip", "Postern cannot remove a path: or const: field")

	for name, tests := range map[string][]Test{"success": r.Success, "duplicate": r.Duplicate, "not_taken": r.NotTaken, "unsure": r.Unsure} {
		for i, t := range tests {
			at := fmt.Sprintf("%s.%s.%d", key, name, i)
			d.require(name == "success" || len(t.Status)+len(t.Where) > 0, at, "give status, where or both")
			d.require(!slices.ContainsFunc(t.Status, badStatus), at+".status", "statuses run from 200 to 599")
		}
	}
	d.require(len(r.Success) > 0, key+".success", "no reply would ever count as delivered")
	if delay := r.RetryDelay; delay != nil {
		d.require(len(delay.From) > 0 && delay.Unit != "", key+".retry_delay", "give from and unit, as in {from: json:retry_after_ms, unit: ms}")
	}
	if dedupe := r.BackendDedupe; dedupe != nil {
		d.require(len(dedupe.Key) > 0 && !dedupe.Key.Reads(Const) && dedupe.Window.Duration > 0, key+".backend_dedupe",
			"give key and window, as in {key: header:Idempotency-Key, window: 24h}")
		d.require(!dedupe.NeedsDevice || len(c.Identity.Device) > 0, key+".backend_dedupe.needs_device", "needs identity.device")
	}
	if r.Lookup != nil {
		d.validateLookup(c, r, key+".lookup")
	}
	if r.WhenUnsure == "" && (r.BackendDedupe != nil || r.Lookup != nil) {
		r.WhenUnsure = "report"
	}
	d.require(r.WhenUnsure != "", key+".when_unsure", "required on a route with neither backend_dedupe nor lookup. "+
		"After a timeout or a 5xx, Postern cannot tell whether this backend stored a post. Choose `report` "+
		"(never a double; the post ends as unknown and its sender is told) or `resend` (never a gap; it may appear twice)")

	d.validateTemplate(r.Pending, key+".pending")
	d.validateTemplate(r.Delivered, key+".delivered")
	for name, t := range r.Errors {
		status, err := strconv.Atoi(name)
		d.require(name == "default" || err == nil && !badStatus(status), key+".errors."+name, "name an error by its status, or as default")
		d.validateTemplate(t, key+".errors."+name)
	}
}

func (d *decoder) validateLookup(c *Config, r *Route, key string) {
	l := r.Lookup
	d.require(!l.Request.IsZero(), key+".request", "required, as in GET /api/rooms/{room}/messages?limit=100")
	d.validateRequest(l.Request, key+".request", "room", "user", "key")
	d.require(len(l.Items) == 1 && l.Items.Reads(JSON), key+".items", "give one json: field, as in json:messages, or json:@this for the whole reply")
	d.require(len(l.EventID) > 0, key+".event_id", "required, as in json:id")
	d.require((len(l.Key) > 0) != (l.Content != nil), key, "give either key, or content for a backend that shows no key and keeps no marker")
	d.require(len(l.Marker) == 0 || len(l.Key) > 0 && !l.Marker.Reads(Param, Const), key+".marker",
		"name a field that Postern can add to the post, and set key to where the history shows it")
	d.require(len(l.Marker) > 0 || len(l.Sender) > 0 && c.Identity.Named(), key+".sender",
		"required, with identity, unless there is a marker: two senders may use the same key or text")
	d.require(l.AbsentAfter.Duration == 0 || l.PageSize > 0, key+".page_size",
		"required with absent_after: a post that is missing from a full page may only have scrolled off it")
	if l.Content != nil {
		d.require(l.Order != "any", key+".order", "content needs a sorted list, to tell this post from an earlier one with the same text")
		d.require(len(l.Content.Sent) > 0 && len(l.Content.Shown) > 0, key+".content", "give sent and shown, as in {sent: form:text, shown: json:text}")
		d.require(len(r.EventID) > 0, key+".content", "needs the route's event_id, to tell this post from an earlier one with the same text")
	}
}

func (d *decoder) validateTemplate(t *Template, key string) {
	if t == nil {
		return
	}
	d.require(t.Status == 0 || !badStatus(t.Status), key+".status", "statuses run from 200 to 599")
	d.validateHeaders(t.Headers, key+".headers")
}

func badStatus(status int) bool { return status < 200 || status > 599 }
