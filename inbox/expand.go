package inbox

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/backend"
)

const (
	// MaxExpanded is the most rows in a page that is to be expanded.
	MaxExpanded = 100

	expandAtOnce  = 8
	expandTimeout = 15 * time.Second
)

// Expand fetches each row's message in the reader's name, so that edits, deletions and bans are respected.
// Nothing that it fetches is kept.
func (in *Inbox) Expand(ctx context.Context, reader *backend.Message, rows []Row) {
	expand := in.cfg.Load().Inbox.Expand
	if expand == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, expandTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(expandAtOnce)
	for i := range rows {
		row := &rows[i]
		if row.Type != Message || row.EventID == "" {
			continue
		}
		group.Go(func() error {
			reply, err := in.backend.Ask(ctx, expand.Request, map[string]string{"room": row.Room, "event_id": row.EventID}, reader)
			switch {
			case err != nil:
				row.MessageStatus = http.StatusServiceUnavailable
			case reply.Status/100 != 2:
				row.MessageStatus = reply.Status
			case len(expand.Message) > 0:
				row.Message = asJSON([]byte(reply.Get(expand.Message)))
			default:
				row.Message = asJSON(reply.Body)
			}
			return nil
		})
	}
	_ = group.Wait()
}

// asJSON keeps an object or a list as it is, and quotes anything else.
func asJSON(text []byte) json.RawMessage {
	if (&backend.Message{Body: text}).LooksLikeJSON() && json.Valid(text) {
		return text
	}
	quoted, _ := json.Marshal(string(text)) // a string always marshals
	return quoted
}
