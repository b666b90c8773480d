package inbox

import (
	"errors"

	"github.com/postern/postern/internal/store"
)

// maxDevices is how many devices' acknowledgements are kept for a user. The furthest behind gives way.
const maxDevices = 64

// ErrAhead is the error for acknowledging a cursor that has not been reached.
var ErrAhead = errors.New("this cursor is ahead of the inbox")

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
