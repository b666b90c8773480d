package inbox

import (
	"context"
	"errors"

	"github.com/postern/postern/internal/store"
)

// MaxPage is the most rows in one page.
const MaxPage = 1000

// maxDevices is how many devices' acknowledgements are kept for a user. The furthest behind gives way.
const maxDevices = 64

// ErrAhead is the error for acknowledging a cursor that has not been reached.
var ErrAhead = errors.New("this cursor is ahead of the inbox")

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
		if page.Cursor = cursorOf(item); blank(item) {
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

// Ack records that a device has applied every row up to a cursor. It moves only forward, and deletes nothing.
func (in *Inbox) Ack(user, device string, c Cursor) error {
	shard := store.ShardOf(user)
	reply, err := in.store.Commit(shard, ackScript, []string{acksKey(shard, user), stampKey(shard)},
		device, c.String(), store.Ms(in.cfg.Load().Inbox.Retention.Duration*2), store.Itoa(maxDevices))
	if err != nil {
		return err
	}
	switch store.Strings(reply)[0] {
	case "ahead":
		return ErrAhead
	case "moved":
		if c.row {
			in.t.AckLag.Since(c.Time())
		}
	}
	return nil
}
