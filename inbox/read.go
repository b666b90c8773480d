package inbox

import (
	"context"

	"github.com/postern/postern/internal/store"
)

// MaxPage is the most rows in one page.
const MaxPage = 1000

// Query says where a page starts: after a cursor, or else at a device's last acknowledgement, or else at the oldest row.
type Query struct {
	User, Device string
	After        Cursor
	Limit        int
}

// Page is some rows, in order.
type Page struct {
	Rows   []Row  `json:"rows"`
	Cursor Cursor `json:"cursor"`
	More   bool   `json:"more"`
	// Reset means that rows after the reader's place may be gone. The page starts at the oldest that is kept.
	Reset bool `json:"reset"`
}

// Read returns one page.
func (in *Inbox) Read(ctx context.Context, q Query) (Page, error) {
	cfg, shard := &in.cfg.Load().Inbox, store.ShardOf(q.User)
	reply, err := in.store.Eval(ctx, readScript, []string{rowsKey(shard, q.User), acksKey(shard, q.User)},
		q.After.String(), q.Device, store.Itoa(min(q.Limit, MaxPage)), store.Ms(cfg.Retention.Duration))
	if err != nil {
		return Page{}, err
	}
	parts := store.Strings(reply)
	previous, items := parts[2], parts[3:]
	page := Page{Rows: make([]Row, 0, len(items)), Reset: parts[0] == "1", More: parts[1] == "1", Cursor: in.empty()}
	if previous != "" {
		page.Cursor = cursorOf(previous)
	}
	for _, item := range items {
		page.Cursor = cursorOf(item)
		if blank(item) {
			continue
		}
		row, err := decodeRow(item)
		if err != nil {
			return Page{}, err
		}
		if row.Type == Message {
			row.Preview = cfg.Preview
		}
		page.Rows = append(page.Rows, row)
	}
	return page, nil
}

// Head returns the cursor at the end of a user's inbox.
func (in *Inbox) Head(ctx context.Context, user string) (Cursor, error) {
	reply, err := in.store.Do(ctx, "LINDEX", rowsKey(store.ShardOf(user), user), "-1")
	if item := store.Strings(reply)[0]; item != "" {
		return cursorOf(item), nil
	}
	return in.empty(), err
}
