package inbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// ErrCursor is the error for a cursor that Postern did not make.
var ErrCursor = errors.New("not a cursor: pass one exactly as Postern gave it")

// Cursor is a place in an inbox: just after a row, or the start of an inbox that was empty at some time.
// As text, later cursors sort later. The zero Cursor is no place.
type Cursor struct {
	stamp uint64 // close to microseconds since 1970
	row   bool
}

// ParseCursor reads what String wrote.
func ParseCursor(text string) (Cursor, error) {
	if len(text) != 15 {
		return Cursor{}, ErrCursor
	}
	stamp, err := strconv.ParseUint(text[:14], 16, 53)
	c := Cursor{stamp, text[14] == 'r'}
	if err != nil || c.String() != text {
		return Cursor{}, ErrCursor
	}
	return c, nil
}

func (c Cursor) String() string {
	switch {
	case c.stamp == 0:
		return ""
	case c.row:
		return fmt.Sprintf("%014xr", c.stamp)
	}
	return fmt.Sprintf("%014xe", c.stamp)
}

// MarshalText implements encoding.TextMarshaler.
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// AtRow reports whether the cursor follows a row.
func (c Cursor) AtRow() bool { return c.row }

// Time returns about when the cursor's row was written.
func (c Cursor) Time() time.Time { return time.UnixMicro(int64(c.stamp)).UTC() }

// empty returns the cursor of an inbox with no rows. It is rounded, so that it does not look like news each time.
func (in *Inbox) empty() Cursor {
	at := time.Now().Truncate(in.cfg.Load().Inbox.Retention.Duration / 8)
	return Cursor{stamp: uint64(max(at.UnixMicro(), 1))}
}

func cursorOf(item string) Cursor {
	return Cursor{stamp: binary.BigEndian.Uint64([]byte(item[:stampSize])), row: true}
}
