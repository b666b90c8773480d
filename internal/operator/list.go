package operator

import (
	"context"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/postern/postern/internal/admin"
)

// List shows up to limit posts that a filter chooses, or all if limit is zero.
func (t *Terminal) List(ctx context.Context, f admin.Filter, limit int) error {
	all := admin.Page{Posts: []admin.Post{}}
	for more := true; more; more = all.Next != "" && (limit == 0 || len(all.Posts) < limit) {
		page, err := get[admin.Page](ctx, t.Client, "posts", map[string]string{
			"list": f.List, "room": f.Room, "sender": f.Sender, "reason": string(f.Reason), "after": all.Next, "limit": pageSize(limit, len(all.Posts)),
		})
		if err != nil {
			return err
		}
		all.Posts, all.Next = append(all.Posts, page.Posts...), page.Next
	}
	return t.show(all, func(s *sheet) {
		s.posts(f.List, all.Posts, time.Now())
		if all.Next != "" {
			s.row()
			s.row("There may be more: raise --limit, or give 0 for all.")
		}
	})
}

func (s *sheet) posts(list string, posts []admin.Post, now time.Time) {
	if len(posts) == 0 {
		s.row("No posts.")
		return
	}
	heading, value := "STATE", func(p admin.Post) string { return string(p.State) }
	if list == "stuck" {
		heading, value = "WAITING", func(p admin.Post) string { return humanize.Comma(p.Waiting) }
	}
	s.row("ID", "ROOM", "SENDER", "AGE", heading, "CAUSE")
	for _, p := range posts {
		s.row(p.ID, p.Room, p.Sender, span(now.Sub(p.AcceptedAt)), value(p), p.Cause)
	}
}

// pageSize returns how many to ask for next, of limit in all. A limit of zero is none.
func pageSize(limit, have int) string {
	if limit == 0 {
		return strconv.Itoa(admin.MaxPage)
	}
	return strconv.Itoa(min(limit-have, admin.MaxPage))
}
