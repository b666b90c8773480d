package outbox

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/store"
)

var renewScript = store.LoadScript(lua, "renew")

const (
	// leaseLength and poll together are how long a dead replica's rooms can stand still.
	leaseLength = 6 * time.Second
	// A holder renews when renewAhead is left, and stops work when leaseMargin is.
	renewAhead  = 4 * time.Second
	leaseMargin = time.Second
)

// lease is this replica's hold on one room of a line.
type lease struct {
	line        *line
	room, token string
	// ctx ends when the holder must stop.
	ctx   context.Context
	stop  context.CancelFunc
	until atomic.Pointer[time.Time]
	timer *time.Timer
}

// newToken returns 16 characters that no other claim has.
func newToken() string {
	var random [16]byte
	binary.BigEndian.PutUint64(random[:], rand.Uint64())
	binary.BigEndian.PutUint64(random[8:], rand.Uint64())
	return base64.RawURLEncoding.EncodeToString(random[:12])
}

// hold keeps a lease that Valkey has granted. It counts from when it was asked for, which is earlier
// than Valkey's clock started, so the holder stops before anyone else can begin.
func (l *line) hold(room, token string, asked time.Time, length time.Duration) *lease {
	h := &lease{line: l, room: room, token: token}
	h.ctx, h.stop = context.WithCancel(l.o.life)
	h.until.Store(new(asked.Add(length - leaseMargin)))
	h.timer = time.AfterFunc(time.Until(asked.Add(length-renewAhead)), h.renew)
	return h
}

// valid asks the clock and not ctx: in a process that has just thawed, timers may not have fired yet.
func (h *lease) valid() bool { return h.ctx.Err() == nil && time.Now().Before(*h.until.Load()) }

func (h *lease) drop() {
	h.timer.Stop()
	h.stop()
}

// renew runs once a lease has lasted a while, and until it is dropped.
func (h *lease) renew() {
	shard := store.ShardOf(h.room)
	lapse := time.AfterFunc(time.Until(*h.until.Load()), h.stop)
	defer lapse.Stop()
	for pause := time.Duration(0); store.Sleep(h.ctx, pause); {
		asked := time.Now()
		reply, err := h.line.o.store.Commit(shard, renewScript, []string{shard.Key(h.line.due), shard.Key(h.line.holds)},
			h.room, h.token, store.Ms(leaseLength))
		pause = poll / 4
		switch {
		case err != nil:
		case store.Int(reply) == 0:
			h.stop()
		default:
			until := asked.Add(leaseLength - leaseMargin)
			h.until.Store(&until)
			lapse.Reset(time.Until(until))
			pause = time.Until(asked.Add(leaseLength - renewAhead))
		}
	}
}
