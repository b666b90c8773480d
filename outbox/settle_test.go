package outbox

import (
	"fmt"
	"testing"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/identity"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/testbed"
)

// A finish that ran but was not confirmed has marked the next post. While it is repeated, that mark must not become an orphan.
func TestARepeatedFinishKeepsTheNextPostsLease(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.Parse("postern.yaml", fmt.Appendf(nil, modelConfig, testbed.Valkey(t).URL, chat.Serve(t, chat.Options{}).URL(), 2, "continue", "never", ""))
	must(err)
	o := idleOutbox(t, cfg)
	for _, key := range []string{"1", "2"} {
		_, err := o.Accept(t.Context(), &Submission{
			ID: ID("ann", "", "post", "ops", key), Route: cfg.Routes[0], Caller: identity.Identity{User: "ann"}, Room: "ops", Key: key, Request: modelRequest("ann", ""),
		})
		must(err)
	}
	first := o.claim("ops", newToken())
	defer first.drop()
	delivered := new(*first.post)
	o.vouch(delivered, "m1")
	c := o.newChange(first.post, delivered, nil, nil)
	c.token = first.token
	keys, args := c.callChange(newToken(), "", store.Ms(time.Hour))

	for _, want := range []string{"claimed", "lost"} {
		reply, err := o.store.Commit(c.shard, finishScript, keys, args...)
		if must(err); store.Strings(reply)[0] != want {
			t.Fatalf("got %q, want %s", store.Strings(reply), want)
		}
	}
	score, err := o.store.Do(t.Context(), "ZSCORE", c.shard.Key(postLine.due), "ops")
	must(err)
	ends, err := score.AsFloat64()
	must(err)
	if left := store.Millis(ends).Sub(store.Now()); left < 30*time.Minute {
		t.Errorf("the lease has %s left, and was to be renewed for an hour", left)
	}
}
