package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/valkey-io/valkey-go"
)

const (
	// carriers is how many of a lane's batches may be out at once. With one, Postern and Valkey would take turns to wait.
	carriers   = 2
	laneDepth  = 16384
	batchCalls = 128
	batchBytes = 4 << 20
	// replicaTimeout bounds the wait for replicas to confirm a batch.
	replicaTimeout = 1500 * time.Millisecond
)

var errBacklog = errors.New("too many writes are waiting for Valkey")

// touch gives WAIT something to wait for. WAIT covers only its own connection's writes, and a script that
// finds its work done already writes nothing, although what it found may not have reached the replicas.
var touch = NewScript("#!lua flags=allow-oom\nreturn redis.call('INCR', KEYS[1])")

// write is one script call on its way through a lane.
type write struct {
	shard      Shard
	script     *Script
	full       bool
	keys, args []string
	asked      time.Time

	done  chan struct{}
	reply Reply
	err   error
}

// Commit runs a script, and returns once all that it wrote or read is on disk, on every connected replica
// too. After an error the script may or may not have run. Commit takes no context: it ends within
// seconds, and a caller that left sooner would only know less.
func (s *Store) Commit(shard Shard, script *Script, keys []string, args ...string) (Reply, error) {
	client, err := s.connection()
	if err != nil {
		return Reply{}, err
	}
	lane := s.lanes[0]
	if client.Mode() == valkey.ClientModeCluster {
		lane = s.lanes[shard] // a connection that is to WAIT must stay on one slot
	}
	w := &write{shard: shard, script: script, keys: keys, args: args, done: make(chan struct{}, 1)}
	return persist(context.Background(), func(full bool) (Reply, error) {
		w.full, w.asked = full, time.Now()
		select {
		case lane <- w:
		default:
			return Reply{}, errBacklog
		}
		select {
		case <-w.done:
			return w.reply, w.err
		case <-s.stopped:
			return Reply{}, errNotConnected
		}
	})
}

// carry sends a lane's writes in batches. All that gather while one batch is out go in the next,
// and share one round trip, one fsync and one WAIT.
func (s *Store) carry(ctx context.Context, lane chan *write) {
	var batch []*write
	var last quorum
	for {
		select {
		case <-ctx.Done():
			return
		case w := <-lane:
			batch = gather(batch[:0], w, lane)
		}
		if len(batch) == 0 {
			continue
		}
		err := s.send(batch, &last)
		for _, w := range batch {
			if w.err == nil {
				w.err = err
			}
			w.done <- struct{}{}
		}
		clear(batch)
	}
}

// gather fills a batch from w and the writes behind it, and fails those that have waited too long.
func gather(batch []*write, w *write, lane chan *write) []*write {
	stale := time.Now().Add(-timeout / 2)
	for size := 0; ; {
		if w.asked.Before(stale) {
			w.err = errBacklog
			w.done <- struct{}{}
		} else {
			w.err, batch = nil, append(batch, w)
			for _, arg := range w.args {
				size += len(arg)
			}
		}
		if len(batch) == batchCalls || size >= batchBytes {
			return batch
		}
		select {
		case w = <-lane:
		default:
			return batch
		}
	}
}

// send runs a batch and waits for the replicas. WAIT must share a connection with the writes, and
// only a dedicated one guarantees that through a Cluster's redirections.
func (s *Store) send(batch []*write, last *quorum) error {
	client, err := s.connection()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, release := client.Dedicate()
	defer release()

	// round sends commands, waits for the replicas that the last round found, and counts them again.
	round := func(commands []valkey.Completed) (results []valkey.ValkeyResult, confirmed int64, err error) {
		b, waits := conn.B(), last.wanted > 0
		if waits {
			commands = append(commands, touch.command(b, true, []string{batch[0].shard.Key("touch")}, nil),
				b.Wait().Numreplicas(int64(last.wanted)).Timeout(replicaTimeout.Milliseconds()).Build())
		}
		results = conn.DoMulti(ctx, append(commands, b.Info().Section("replication").Build())...)
		n := len(results)
		if waits {
			if err := results[n-3].Error(); err != nil {
				return results, 0, err
			}
			confirmed, _ = results[n-2].AsInt64()
		}
		text, err := results[n-1].ToString()
		if err == nil {
			*last = s.replicas.quorum(info(text))
		}
		return results, confirmed, err
	}

	if last.short() { // refuse without writing, for as long as nothing could be confirmed
		if _, _, err := round(nil); err != nil {
			return err
		}
		if last.short() {
			return last.err(last.online)
		}
	}
	commands := make([]valkey.Completed, len(batch), len(batch)+3)
	for i, w := range batch {
		commands[i] = w.script.command(conn.B(), w.full, w.keys, w.args)
	}
	asked := last.wanted
	results, confirmed, err := round(commands)
	for i, w := range batch {
		if w.reply, w.err = results[i].ToMessage(); valkey.IsValkeyNil(w.err) {
			w.err = nil
		}
	}
	if err == nil && last.wanted > asked { // a replica has joined
		_, confirmed, err = round(nil)
	}
	if err != nil {
		// Not wrapped: to persist, a refusal would mean that the batch did not run.
		return fmt.Errorf("write not confirmed: %s", err.Error())
	}
	if int(confirmed) < last.wanted {
		return last.err(int(confirmed))
	}
	return nil
}
