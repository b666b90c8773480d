package admin

import (
	"errors"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/outbox"
)

// maxFound is how many of a user's latest posts find returns.
const maxFound = 20

// find looks for a user's posts to a room. An id is a hash of the device and the route too, which the operator
// seldom knows, so it also goes through the room's line and the user's own rows.
func (a *Admin) find(c echo.Context) (Page, error) {
	ctx, user, room, key := c.Request().Context(), c.QueryParam("user"), c.QueryParam("room"), c.QueryParam("key")
	if user == "" || room == "" {
		return Page{}, invalid("give a user and a room")
	}
	sent, err := a.Inbox.Sent(ctx, user, room)
	if err != nil {
		return Page{}, err
	}
	var ids []string // oldest first
	consider := func(id, itsKey string) {
		if key == "" || itsKey == key {
			ids = append(ids, id)
		}
	}
	for _, row := range sent {
		consider(row.ID, row.Key)
	}
	err = a.Outbox.Each(ctx, outbox.Filter{List: outbox.InLine, Room: room, Sender: user}, func(p *outbox.Post) { consider(p.ID, p.Key) })
	for _, route := range a.Config.Load().Routes {
		if key != "" {
			ids = append(ids, outbox.ID(user, c.QueryParam("device"), route.Name, room, key))
		}
	}
	var posts []*outbox.Post
	for _, id := range slices.Backward(ids) {
		if err != nil || len(posts) == maxFound {
			break
		}
		if slices.ContainsFunc(posts, func(p *outbox.Post) bool { return p.ID == id }) {
			continue
		}
		if p, failed := a.Outbox.Get(ctx, id); failed == nil {
			posts = append(posts, p)
		} else if !errors.Is(failed, outbox.ErrNotFound) {
			err = failed
		}
	}
	if err != nil {
		return Page{}, err
	}
	views, err := a.views(ctx, posts...)
	return Page{Posts: views}, err
}
