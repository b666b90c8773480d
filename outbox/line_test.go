package outbox

import (
	"runtime"
	"testing"
	"testing/synctest"
	"weak"
)

// A job holds a post's text and credentials, in the clear.
func TestAGoroutineThatWaitsForAJobHasLetGoOfItsLast(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := newLine(nil, postLine, nil, func() int { return 1 })
		defer l.close()
		for _, job := range []string{"first", "second"} {
			p := new(Post)
			held := weak.Make(p)
			l.turns.acquire(t.Context())
			l.spend(func() { p.Attempts++ })
			synctest.Wait()
			if runtime.GC(); held.Value() != nil {
				t.Errorf("the %s job's post is still in memory", job)
			}
		}
	})
}
