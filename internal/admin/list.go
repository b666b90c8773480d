package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/outbox"
)

// Filter chooses posts from one of the lists.
type Filter struct {
	List   string        `json:"list,omitempty"`
	Room   string        `json:"room,omitempty"`
	Sender string        `json:"sender,omitempty"`
	Reason outbox.Reason `json:"reason,omitempty"`
}

func (f Filter) parse() (outbox.Filter, error) {
	list := slices.Index(listNames, f.List)
	if list < 0 {
		return outbox.Filter{}, invalid("list must be one of %s", strings.Join(listNames, ", "))
	}
	if f.Reason != "" && endings[f.Reason] == "" {
		return outbox.Filter{}, invalid("no post ends for the reason %q", f.Reason)
	}
	return outbox.Filter{List: outbox.Trouble(list), Room: f.Room, Sender: f.Sender, Reason: f.Reason}, nil
}

// Page is part of a list. It may be short, even empty, and yet have a Next: one call reads only so many records.
type Page struct {
	Posts []Post `json:"posts"`
	Next  string `json:"next,omitempty"`
}

func (a *Admin) list(c echo.Context) (Page, error) {
	filter, err := Filter{c.QueryParam("list"), c.QueryParam("room"), c.QueryParam("sender"), outbox.Reason(c.QueryParam("reason"))}.parse()
	if err != nil {
		return Page{}, err
	}
	limit, err := pageSize(c)
	if err != nil {
		return Page{}, err
	}
	return a.page(c.Request().Context(), filter, c.QueryParam("after"), limit)
}

func (a *Admin) page(ctx context.Context, filter outbox.Filter, after string, limit int) (Page, error) {
	posts, next, err := a.Outbox.List(ctx, filter, after, limit)
	if err != nil {
		return Page{}, err
	}
	views, err := a.views(ctx, posts...)
	return Page{views, next}, err
}

// views is viewOf, with what each stuck post holds up.
func (a *Admin) views(ctx context.Context, posts ...*outbox.Post) ([]Post, error) {
	views := make([]Post, len(posts))
	var group errgroup.Group
	for i, p := range posts {
		views[i] = viewOf(p)
		if p.Trouble() == outbox.TroubleStuck {
			group.Go(func() error {
				depth, err := a.Outbox.Depth(ctx, p.Room)
				views[i].Waiting = max(depth-1, 0)
				return err
			})
		}
	}
	return views, group.Wait()
}
