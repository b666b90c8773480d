package store

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestANewWriteDoesNotJoinABatchThatIsTooOldToBeSent(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lane{batches: make(chan *batch, laneDepth)}
		add := func() *batch {
			b, err := l.add(0, Put, false, &call{})
			if err != nil {
				t.Fatal(err)
			}
			return b
		}
		for range eager { // these hang
			add()
			l.take(<-l.batches)
		}
		old := add()
		if add() != old {
			t.Fatal("two writes that wait together are in different batches")
		}
		time.Sleep(timeout/2 + time.Millisecond)
		if add() == old {
			t.Fatal("a new write joined the old batch")
		}
	})
}
