package drill

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStallCountsOnlyOnceTheFaultsAreMended(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var d drill
		d.inForce.Add(1)
		ctx, abort := context.WithCancelCause(t.Context())
		go abortWhenStill(ctx, abort, d.excusingFaults(func() int { return 7 }))

		time.Sleep(3 * patience)
		d.inForce.Add(-1)
		time.Sleep(patience - 2*time.Second)
		if ctx.Err() != nil {
			t.Fatal("the drill gave up before Postern had had its time")
		}
		time.Sleep(4 * time.Second)
		if !errors.Is(context.Cause(ctx), errStalled) {
			t.Fatal("the drill is still waiting")
		}
	})
}
