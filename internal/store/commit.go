package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/valkey-io/valkey-go"
)

// replicaTimeout bounds the wait for replicas to confirm a batch.
const replicaTimeout = 1500 * time.Millisecond

// touch gives WAIT something to wait for. WAIT covers only its own connection's writes, and a script that
// finds its work done already writes nothing, although what it found may not have reached the replicas.
var touch = NewScript("#!lua flags=allow-oom\nreturn redis.call('INCR', KEYS[1])")

// Commit runs a script, and returns once all that it wrote or read is on disk, on every connected replica
// too. After an error the script may or may not have run. Commit takes no context: it ends within
// seconds, and a caller that left sooner would only know less.
func (s *Store) Commit(shard Shard, script *Script, keys []string, args ...string) (Reply, error) {
	client, err := s.connection()
	if err != nil {
		return Reply{}, err
	}
	lane := &s.lanes[0]
	if client.Mode() == valkey.ClientModeCluster {
		lane = &s.lanes[shard] // a script, and a connection that is to WAIT, must stay on one slot
	}
	c := &call{keys: keys, args: args}
	return persist(context.Background(), func(full bool) (Reply, error) {
		c.err = nil
		b, err := lane.add(shard, script, full, c)
		if err != nil {
			return Reply{}, err
		}
		<-b.done
		return c.reply, cmp.Or(c.err, b.err)
	})
}

// carry sends a lane's batches until ctx ends, but fails those that have waited too long.
func (s *Store) carry(ctx context.Context, l *lane) {
	for {
		select {
		case <-ctx.Done():
			return
		case b := <-l.batches:
			last, err := l.take(b), errBacklog
			if time.Since(b.opened) <= timeout/2 {
				err = s.send(b, &last)
			}
			l.end(b, last, err)
		}
	}
}

// send runs a batch and waits for the replicas. WAIT must share a connection with the writes, and
// only a dedicated one guarantees that through a Cluster's redirections.
func (s *Store) send(batch *batch, last *quorum) error {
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
		var touched run
		if waits {
			touched = touch.once(true, []string{batch.shard.Key("touch")}, nil)
			commands = append(commands, touched.command(b),
				b.Wait().Numreplicas(int64(last.wanted)).Timeout(replicaTimeout.Milliseconds()).Build())
		}
		results = conn.DoMulti(ctx, append(commands, b.Info().Section("replication").Build())...)
		n := len(results)
		if waits {
			if _, err := touched.only(results[n-3]); err != nil {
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
	commands := make([]valkey.Completed, len(batch.runs), len(batch.runs)+3)
	for i, r := range batch.runs {
		commands[i] = r.command(conn.B())
	}
	asked := last.wanted
	results, confirmed, err := round(commands)
	for i, r := range batch.runs {
		r.answer(results[i])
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
