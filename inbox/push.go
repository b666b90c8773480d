package inbox

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
)

// Push tells a webhook of users whose rows go unacknowledged.
//
// The write that appends a user's rows also puts the user in the shard's push schedule, unless they are there.
// When their time comes, any replica leases them and reads the rows that no device has acknowledged and no
// notice has told of. If the oldest has waited long enough, all of them make one notice. Its extent is stored
// before it is sent, so a retry on any replica is the same notice. Acknowledging touches none of this.

var (
	pushClaimScript  = store.LoadScript(lua, "push_claim")
	pushReadScript   = store.LoadScript(lua, "push_read")
	pushHoldScript   = store.LoadScript(lua, "push_hold")
	pushSettleScript = store.LoadScript(lua, "push_settle", "rows")
)

const (
	pushConcurrency = 64 // on each replica
	pushPoll        = 500 * time.Millisecond
	pushLease       = webhookTimeout + 5*time.Second
	// pushRest keeps a slot idle after a failure, so that a dead webhook costs little however many users wait.
	pushRest = time.Second
)

var pushBackoff = config.Backoff{Min: time.Second, Max: 5 * time.Minute}

func scheduleKey(shard store.Shard) string          { return shard.Key("push") }
func pushKey(shard store.Shard, user string) string { return shard.Key("push:" + user) }

// pushTurn is a lease on one user, and that user's stored state.
type pushTurn struct {
	cfg         *config.Config
	shard       store.Shard
	user, token string

	after    Cursor // rows up to here need no notice
	through  Cursor // the end of the notice that is being tried, if there is one
	failures int
}

// RunPush sends notices, whenever push is configured, until ctx ends.
func (in *Inbox) RunPush(ctx context.Context) {
	hook := newWebhook(in.t)
	defer hook.client.CloseIdleConnections()
	slots := semaphore.NewWeighted(pushConcurrency)
	var wg sync.WaitGroup
	defer wg.Wait()
	for shard := range store.Shard(store.Shards) {
		wg.Go(func() {
			for slots.Acquire(ctx, 1) == nil {
				t := in.claimPush(ctx, shard)
				if t == nil {
					slots.Release(1)
					store.Sleep(ctx, pushPoll)
					continue
				}
				wg.Go(func() {
					defer slots.Release(1)
					if err := in.push(ctx, hook, t); err != nil {
						in.t.Log.Debug("a push will be tried again", "error", err)
						store.Sleep(ctx, pushRest)
					}
				})
			}
		})
	}
}

// claimPush returns nil if nobody is due, or Valkey cannot say.
func (in *Inbox) claimPush(ctx context.Context, shard store.Shard) *pushTurn {
	cfg := in.cfg.Load()
	if cfg.Push == nil {
		return nil
	}
	reply, err := in.store.Eval(ctx, pushClaimScript, []string{scheduleKey(shard)}, store.Ms(pushLease))
	claim := store.Strings(reply)
	if err != nil || len(claim) != 2 {
		return nil
	}
	return &pushTurn{cfg: cfg, shard: shard, user: claim[0], token: claim[1]}
}

// push takes one turn. After an error the user is still in the schedule.
func (in *Inbox) push(ctx context.Context, hook *webhook, t *pushTurn) error {
	now, err := in.loadPush(ctx, t)
	if err != nil {
		return err
	}
	n, err := in.compose(ctx, t)
	if err != nil {
		return err
	}
	if n.Count == 0 {
		return in.settlePush(t, n.Cursor)
	}
	if early := n.since.Add(t.cfg.Push.After.Duration).Sub(now); early > 0 && !t.through.AtRow() {
		_, err := in.holdPush(t, early)
		return err
	}
	t.through = n.Cursor
	if held, err := in.holdPush(t, pushLease); !held {
		return err
	}
	pause, err := hook.send(ctx, t.cfg.Push, n)
	if err == nil {
		return in.settlePush(t, n.Cursor)
	}
	t.failures++
	_, _ = in.holdPush(t, min(max(pause, pushBackoff.After(t.failures)), pushBackoff.Max)) // failing that, the lease ends
	return err
}

// loadPush reads the user's state, and moves it past what any device has acknowledged. A notice that is
// being tried stays as it is, unless all of it was acknowledged. loadPush returns Valkey's time.
func (in *Inbox) loadPush(ctx context.Context, t *pushTurn) (time.Time, error) {
	reply, err := in.store.Eval(ctx, pushReadScript, []string{pushKey(t.shard, t.user), acksKey(t.shard, t.user)})
	if err != nil {
		return time.Time{}, err
	}
	state := store.Strings(reply)
	t.after, t.through, t.failures = latest(state[1]), latest(state[2]), int(store.Atoi(state[3]))
	if acked := latest(state[4:]...); acked.stamp >= max(t.after.stamp, t.through.stamp) {
		t.after, t.through, t.failures = acked, Cursor{}, 0
	}
	return store.Millis(store.Atoi(state[0])).Time(), nil
}

// compose gathers the turn's rows, but for the user's own messages. If there are none, the notice's cursor is how far it looked.
func (in *Inbox) compose(ctx context.Context, t *pushTurn) (n notice, err error) {
	n = notice{User: t.user, Cursor: t.after}
	page := Page{Cursor: t.after, More: true}
	for page.More {
		if page, err = in.Read(ctx, Query{User: t.user, After: page.Cursor, Limit: MaxPage}); err != nil {
			return n, err
		}
		for _, row := range page.Rows {
			if t.through.AtRow() && row.Cursor.stamp > t.through.stamp {
				return n, nil
			}
			// After a reset, a page has rows from before its cursor.
			if row.Cursor.stamp > n.Cursor.stamp && (row.Type != Message || row.Sender != t.user) {
				n.add(row)
			}
		}
	}
	if n.Count == 0 && page.Cursor.AtRow() && page.Cursor.stamp > n.Cursor.stamp {
		n.Cursor = page.Cursor
	}
	return n, nil
}

// latest returns the furthest of some stored cursors, of which any may be "".
func latest(texts ...string) (furthest Cursor) {
	for _, text := range texts {
		if c, _ := ParseCursor(text); c.stamp > furthest.stamp {
			furthest = c
		}
	}
	return furthest
}

func (in *Inbox) holdPush(t *pushTurn, pause time.Duration) (held bool, err error) {
	reply, err := in.store.Commit(t.shard, pushHoldScript, []string{scheduleKey(t.shard), pushKey(t.shard, t.user)},
		t.user, t.token, store.Ms(t.cfg.Inbox.Retention.Duration), t.after.String(), t.through.String(), store.Itoa(t.failures), store.Ms(pause))
	t.token = store.Itoa(store.Int(reply))
	return err == nil && store.Int(reply) != 0, err
}

func (in *Inbox) settlePush(t *pushTurn, through Cursor) error {
	_, err := in.store.Commit(t.shard, pushSettleScript, []string{scheduleKey(t.shard), pushKey(t.shard, t.user), rowsKey(t.shard, t.user)},
		t.user, t.token, store.Ms(t.cfg.Inbox.Retention.Duration), through.String(), store.Ms(t.cfg.Push.After.Duration))
	return err
}
