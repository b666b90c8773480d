package inbox

import (
	"encoding/json"
	"time"

	"github.com/postern/postern/internal/store"
)

// Kind is what a row tells of.
type Kind uint8

// The kinds. Only a post's sender gets the last two.
const (
	Message Kind = iota
	Failed
	Unknown
)

// MarshalText implements encoding.TextMarshaler.
func (k Kind) MarshalText() ([]byte, error) {
	return []byte([...]string{"message", "message.failed", "message.unknown"}[min(k, Unknown)]), nil
}

// Row is one item of an inbox, as clients see it. It refers to a message, and never holds its text.
type Row struct {
	Cursor  Cursor    `json:"cursor"`
	Type    Kind      `json:"type"`
	Room    string    `json:"room"`
	EventID string    `json:"event_id,omitempty"`
	Sender  string    `json:"sender"`
	At      time.Time `json:"at"`
	Preview string    `json:"preview,omitempty"`

	// In the sender's own row.
	ID     string `json:"id,omitempty"`
	Key    string `json:"key,omitempty"`
	Reason string `json:"reason,omitempty"`

	// With expand: the message as the backend shows it to this reader, or the status with which it would not.
	Message       json.RawMessage `json:"message,omitempty"`
	MessageStatus int             `json:"message_status,omitempty"`
}

// A stored row is its stamp, then shared, and then own if it is the sender's.
type (
	shared struct {
		_                     struct{} `cbor:",toarray"`
		Kind                  Kind
		Room, EventID, Sender string
		At                    store.Millis
	}
	own struct {
		_               struct{} `cbor:",toarray"`
		ID, Key, Reason string
	}
)

const stampSize = 8

// erased follows the stamp of a row that has been erased. It is CBOR's null.
const erased = "\xf6"

// blank reports whether an item is no row: it has been erased, or marks a trim.
func blank(item string) bool { return len(item) <= stampSize+len(erased) }

// row returns what all of an event's rows have after their stamps.
func (e *Event) row() string {
	return store.Arg(store.Encode(shared{Kind: e.Kind, Room: e.Room, EventID: e.EventID, Sender: e.Sender, At: e.At}))
}

// ownPart returns what the sender's own row has after that.
func (e *Event) ownPart() string {
	return store.Arg(store.Encode(own{ID: e.ID, Key: e.Key, Reason: e.Reason}))
}

func decodeRow(item string) (Row, error) {
	var s shared
	var o own
	rest, err := store.DecodeFirst([]byte(item[stampSize:]), &s)
	if err == nil && len(rest) > 0 {
		err = store.Decode(rest, &o)
	}
	return Row{
		Cursor: cursorOf(item), Type: s.Kind, Room: s.Room, EventID: s.EventID, Sender: s.Sender, At: s.At.Time(),
		ID: o.ID, Key: o.Key, Reason: o.Reason,
	}, err
}
