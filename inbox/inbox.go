// Package inbox gives each user one row for each message in their rooms, and reads the rows back by cursor.
//
// An inbox is a Valkey list. Each item starts with a stamp, a number that grows within a shard and is never
// used again, even after a restore. A cursor names a row by its stamp, so a reader whose row is gone is
// found out, and reset. When rows are trimmed, the stamp of the last one stays behind, alone.
// A row that is erased keeps its place and its stamp, and readers step over it.
package inbox

import (
	"embed"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/cache"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/presence"
)

//go:embed lua
var lua embed.FS

var (
	freezeScript = store.LoadScript(lua, "freeze")
	appendScript = store.LoadScript(lua, "append", "rows")
	readScript   = store.LoadScript(lua, "read", "rows")
	ackScript    = store.LoadScript(lua, "ack")
)

// Inbox is all users' inboxes.
type Inbox struct {
	cfg      *config.Live
	store    *store.Store
	backend  *backend.Backend
	presence *presence.Presence
	t        *telemetry.Telemetry

	rosters *cache.Cache[string, []string] // see Roster
}

// New returns an Inbox.
func New(cfg *config.Live, s *store.Store, b *backend.Backend, p *presence.Presence, t *telemetry.Telemetry) *Inbox {
	rosters := cache.New[string](1<<20, time.Second, func(members []string) int { return len(members) + 8 })
	return &Inbox{cfg: cfg, store: s, backend: b, presence: p, t: t, rosters: rosters}
}

const prefixRows, prefixMembers = "inbox:", "members:"

// The keys. A user's are in the user's shard, and a room's member list in the room's.
func rowsKey(shard store.Shard, user string) string { return shard.Key(prefixRows + user) }
func acksKey(shard store.Shard, user string) string { return shard.Key("acks:" + user) }
func markKey(shard store.Shard, room string) string { return shard.Key("watermark:" + room) }
func stampKey(shard store.Shard) string             { return shard.Key("stamp") }
func membersKey(room string) string                 { return store.ShardOf(room).Key(prefixMembers + room) }

// memory is how long watermarks and member lists are kept: a job must not outlive its watermark while its rows live.
func (in *Inbox) memory() time.Duration {
	cfg := in.cfg.Load()
	return max(cfg.Inbox.Retention.Duration, cfg.Delivery.ExpireAfter.Duration)
}
