package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/outbox"
)

// maxFound is how many of a user's latest posts find returns.
const maxFound = 20

// find returns a user's latest posts to a room, newest first.
func (a *Admin) find(c echo.Context) (Page, error) {
	ctx, user, room := c.Request().Context(), c.QueryParam("user"), c.QueryParam("room")
	if user == "" || room == "" {
		return Page{}, invalid("give a user and a room")
	}
	ids, err := a.likelyIDs(ctx, user, c.QueryParam("device"), room, c.QueryParam("key"))
	if err != nil {
		return Page{}, err
	}
	var posts []*outbox.Post
	for _, id := range slices.Backward(ids) {
		if len(posts) == maxFound {
			break
		}
		if slices.ContainsFunc(posts, func(p *outbox.Post) bool { return p.ID == id }) {
			continue
		}
		if p, err := a.Outbox.Get(ctx, id); err == nil {
			posts = append(posts, p)
		} else if !errors.Is(err, outbox.ErrNotFound) {
			return Page{}, err
		}
	}
	views, err := a.views(ctx, posts...)
	return Page{Posts: views}, err
}

// likelyIDs returns the ids that such posts may have, oldest first. An id is a hash of the device and the route
// too, which the operator seldom knows, so it also goes through the user's own rows and the room's line.
func (a *Admin) likelyIDs(ctx context.Context, user, device, room, key string) (ids []string, err error) {
	consider := func(id, itsKey string) {
		if key == "" || itsKey == key {
			ids = append(ids, id)
		}
	}
	sent, err := a.Inbox.Sent(ctx, user, room)
	if err != nil {
		return nil, err
	}
	for _, row := range sent {
		consider(row.ID, row.Key)
	}
	err = a.Outbox.Each(ctx, outbox.Filter{List: outbox.InLine, Room: room, Sender: user}, func(p *outbox.Post) { consider(p.ID, p.Key) })
	if key != "" {
		for _, route := range a.Config.Load().Routes {
			ids = append(ids, outbox.ID(user, device, route.Name, room, key))
		}
	}
	return ids, err
}
