package presence

import (
	"context"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/postern/postern/internal/store"
)

// hint tells one replica that some users' inboxes now end at Cursor.
type hint struct {
	Cursor string   `cbor:"1,keyasint"`
	Users  []string `cbor:"2,keyasint"`
}

// Hint tells those of the users who are online that their inboxes now end at cursor, and returns how
// many hints it published. The users must be of one shard.
func (p *Presence) Hint(ctx context.Context, users []string, cursor string) (published int, err error) {
	reply, err := p.store.Do(ctx, "HMGET", onlineKey(store.ShardOf(users[0])), users...)
	if err != nil {
		p.t.HintFailures.Inc()
		return 0, err
	}
	byReplica, now := map[string][]string{}, int64(store.Now())
	for i, sessions := range store.Strings(reply) {
		for session, ends := range gjson.Parse(sessions).ForEach {
			replica, _, _ := strings.Cut(session.Str, "/")
			listed := byReplica[replica]
			already := len(listed) > 0 && listed[len(listed)-1] == users[i] // by another of their sessions
			if ends.Int() > now && !already {
				byReplica[replica] = append(listed, users[i])
			}
		}
	}
	for replica, online := range byReplica {
		published += len(online)
		p.t.Hints.Add(len(online))
		heard, sendErr := p.store.Send(ctx, replica, store.TopicHint, store.Encode(hint{cursor, online}))
		if !heard {
			p.t.HintFailures.Add(len(online))
		}
		if !heard && sendErr == nil { // their replica is gone
			p.t.FalseOnline.Add(len(online))
		}
		err = errors.Join(err, sendErr)
	}
	return published, err
}

func (p *Presence) receive(payload []byte) {
	var h hint
	if store.Decode(payload, &h) != nil {
		return
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, user := range h.Users {
		if len(p.sessions[user]) == 0 {
			p.t.FalseOnline.Inc()
		}
		for _, s := range p.sessions[user] {
			s.notify(h.Cursor)
		}
	}
}
