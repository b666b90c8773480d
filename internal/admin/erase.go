package admin

import (
	"context"
	"fmt"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/inbox"
)

// Erasure names the one user or room of which nothing is to be kept.
type Erasure struct {
	User   string `json:"user,omitempty"`
	Room   string `json:"room,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// Erased counts what an erasure deleted or, in a dry run, would.
type Erased struct {
	QueuedPosts      int64 `json:"queued_posts"`
	EndedPosts       int64 `json:"ended_posts"`
	Fanouts          int64 `json:"fanouts"`
	MemberLists      int64 `json:"member_lists"`
	Rows             int64 `json:"rows"`
	Acknowledgements int64 `json:"acknowledgements"`
	Identities       int64 `json:"identities"`
	// Warning says why Valkey's files may go on holding it all.
	Warning string `json:"warning,omitempty"`
}

func (a *Admin) erase(c echo.Context) (Erased, error) {
	x, err := decode[Erasure](c)
	if err != nil {
		return Erased{}, err
	}
	if (x.User == "") == (x.Room == "") {
		return Erased{}, invalid("give either a user or a room")
	}
	n, err := a.eraseAll(c.Request().Context(), inbox.Erasure(x))
	if !x.DryRun {
		a.audit(c, "erase", err, "user", x.User, "room", x.Room, "queued_posts", n.QueuedPosts, "ended_posts", n.EndedPosts, "rows", n.Rows)
	}
	if err != nil {
		return n, fmt.Errorf("the erasure is not complete, so repeat it: %w", err)
	}
	return n, nil
}

// eraseAll stops what makes rows before it erases them.
func (a *Admin) eraseAll(ctx context.Context, x inbox.Erasure) (n Erased, err error) {
	posts, err := a.Outbox.Erase(ctx, x)
	n = Erased{QueuedPosts: posts.Queued, EndedPosts: posts.Ended, Fanouts: posts.Events, MemberLists: posts.Lists}
	if err == nil {
		n.Rows, n.Acknowledgements, err = a.Inbox.EraseRows(ctx, x)
	}
	if err == nil && x.User != "" {
		n.Identities, err = a.Identity.Erase(ctx, x.User, x.DryRun)
	}
	if err != nil || x.DryRun {
		return n, err
	}
	if err := a.Store.Compact(ctx); err != nil {
		n.Warning = fmt.Sprintf("Valkey's append-only file holds what was erased until it is rewritten. Run BGREWRITEAOF on each server: Postern's own call got %q.", err)
	}
	return n, nil
}
