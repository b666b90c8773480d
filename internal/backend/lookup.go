package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/postern/postern/config"
)

// Sought is an unsure post, to be looked for in its room's history.
type Sought struct {
	ID, Room, Sender, Key string
	Request               *Message
	After                 string // the room's last known event before it, if there is one
}

// Finding is what a room's history says about a post.
type Finding struct {
	Found   bool
	EventID string
	// Absent means that the history reaches back to before the post, and does not hold it. It may yet.
	Absent bool
}

// Lookup reads a room's history under the sender's credentials.
func (b *Backend) Lookup(ctx context.Context, route *config.Route, post Sought) (Finding, error) {
	l := route.Lookup
	sent, dedupeKey := Prepare(route, post.Request, post.ID)
	key := post.Key
	if len(l.Marker) > 0 {
		key = sent.Get(l.Marker)
	} else if dedupeKey != "" {
		key = dedupeKey
	}
	if key == "" && l.Content == nil {
		return Finding{}, nil
	}
	reply, err := b.Ask(ctx, l.Request, map[string]string{"room": post.Room, "user": post.Sender, "key": key}, post.Request)
	if err == nil {
		err = usable(reply)
	}
	if err != nil {
		return Finding{}, fmt.Errorf("lookup: %w", err)
	}
	list := reply.json(strings.ReplaceAll(l.Items[0].Name, "{room}", gjson.Escape(post.Room)))
	items := list.Array()
	if l.Order == "oldest_first" {
		slices.Reverse(items)
	}
	return post.among(items, l, sent, key, list.IsArray() && len(items) < l.PageSize), nil
}

// among seeks the post in some history, newest first, which is whole if it leaves out nothing older.
func (post Sought) among(items []gjson.Result, l *config.Lookup, sent *Message, key string, whole bool) Finding {
	var match Finding
	anchored := false // the items still to come are from before the post
	for _, raw := range items {
		item := &Message{Body: []byte(raw.Raw)}
		id := item.Get(l.EventID)
		anchored = anchored || id != "" && id == post.After && l.Order != "any"
		switch {
		case len(l.Sender) > 0 && item.Get(l.Sender) != post.Sender:
		case l.Content == nil && Unquote(item.Get(l.Key)) == Unquote(key):
			if anchored { // an earlier use of the key or, after a restore, the post itself
				return Finding{}
			}
			return Finding{Found: true, EventID: id}
		case l.Content != nil && !anchored && sent.Get(l.Content.Sent) != "" && item.Get(l.Content.Shown) == sent.Get(l.Content.Sent):
			// People repeat themselves, so this counts only once it proves to be after the last known event.
			match = Finding{Found: true, EventID: id}
		}
	}
	if match.Found && anchored {
		return match
	}
	return Finding{Absent: !match.Found && (anchored || whole)}
}
