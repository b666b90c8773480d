package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/testbed"
)

func TestCallsThatShareABatchKeepTheirOwnArgumentsRepliesAndErrors(t *testing.T) {
	t.Parallel()
	cfg := &config.Config{Secrets: []string{strings.Repeat("s", 32)}}
	cfg.Valkey.URL = testbed.Valkey(t).URL
	s, err := Open(t.Context(), cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	script := NewScript(`#!lua
if #ARGV == 0 then return nil end
if ARGV[1] == 'wrong' then return redis.call('INCRBY', KEYS[1], 'wrong') end
if ARGV[1] == 'full' then error('OOM after a write', 0) end
return table.concat(KEYS, ',') .. '|' .. table.concat(ARGV, ',')`)
	if _, err := s.Eval(t.Context(), script, []string{"a"}); err != nil { // or each call would run again alone, with the source
		t.Fatal(err)
	}
	calls := []struct {
		keys, args []string
		want       string
	}{
		{[]string{"a", "b"}, []string{"1", "", "3"}, "[a,b|1,,3]"},
		{[]string{"c"}, []string{"wrong"}, "not an integer"},
		{[]string{"d"}, nil, "[] <nil>"},
		{[]string{"full"}, []string{"full"}, "SCRIPT"},
		{[]string{"e"}, []string{"4"}, "[e|4]"},
		{[]string{"many"}, make([]string, 9000), "unpack"},
	}

	var wg sync.WaitGroup
	var shared *batch
	for i, c := range calls { // nothing is carried until the Store runs
		wg.Go(func() {
			reply, err := s.Commit(0, script, c.keys, c.args...)
			if got := fmt.Sprint(Strings(reply), " ", err); !strings.Contains(got, c.want) {
				t.Errorf("%v got %s, want %s", c.keys, got, c.want)
			}
		})
		err = errors.Join(err, testbed.Await(t.Context(), func(context.Context) error {
			l := &s.lanes[0]
			l.mu.Lock()
			defer l.mu.Unlock()
			shared = cmp.Or(shared, l.open)
			if shared == nil || len(shared.runs[0].calls) <= i {
				return errors.New("the calls are not in one batch")
			}
			return nil
		}))
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() { s.Run(ctx); close(stopped) }()
	wg.Wait()
	stop()
	<-stopped
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.Commit(0, script, []string{"f"}); err == nil {
		t.Error("a write after the Store has stopped was confirmed")
	}
}
