package backend

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/config"
)

// withHealth runs a test on a fake clock, with a Health whose probe fails while dead is set.
func withHealth(t *testing.T, test func(t *testing.T, h *Health, dead *atomic.Bool)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var cfg config.Live
		cfg.Store(&config.Config{Delivery: config.Delivery{Concurrency: 256, Backoff: config.Backoff{Min: time.Second, Max: 30 * time.Second}}})
		var dead atomic.Bool
		h := newHealth(&cfg, slog.New(slog.DiscardHandler), func(context.Context) error {
			return map[bool]error{true: errors.New("no connection")}[dead.Load()]
		})
		go h.Run(t.Context())
		synctest.Wait()
		test(t, h, &dead)
	})
}

// failTogether fails a post of each of n senders, and reports whether that was an outage.
func failTogether(t *testing.T, h *Health, n int) (outage bool) {
	t.Helper()
	for i := range n {
		outage = h.Failed(t.Context(), strconv.Itoa(i))
	}
	return outage
}

func TestFewerSendersThanACrowdMakeNoOutageHoweverOftenTheyFail(t *testing.T) {
	withHealth(t, func(t *testing.T, h *Health, _ *atomic.Bool) {
		for range 100 {
			if failTogether(t, h, crowd-1) {
				t.Fatal("an outage began")
			}
		}
		if !failTogether(t, h, crowd) || h.Window() != 0 || h.Unreachable() {
			t.Fatalf("a crowd left the status %v and a window of %d", h.Status().Down, h.Window())
		}
	})
}

func TestSendersWhoFailWhileOthersSucceedAreNoWitnesses(t *testing.T) {
	withHealth(t, func(t *testing.T, h *Health, _ *atomic.Bool) {
		for n := range 3 * crowd {
			if failTogether(t, h, n) {
				t.Fatal("an outage began")
			}
			h.Succeeded("another")
		}
	})
}

func TestSendersWhoFailedInOneOutageAreWitnessesToTheNext(t *testing.T) {
	withHealth(t, func(t *testing.T, h *Health, dead *atomic.Bool) {
		dead.Store(true)
		if !failTogether(t, h, 1) || !failTogether(t, h, 2*crowd) {
			t.Fatal("a failed probe made no outage")
		}
		dead.Store(false)
		time.Sleep(time.Second)
		if !h.Up() || !failTogether(t, h, crowd) {
			t.Fatal("the backend came back unable to take posts, and that was no outage")
		}
	})
}

func TestARefusalIsBelievedOnlyAfterANewProbeHasPassed(t *testing.T) {
	withHealth(t, func(t *testing.T, h *Health, dead *atomic.Bool) {
		failTogether(t, h, crowd)
		if h.Ailing(t.Context()) {
			t.Fatal("a refusal was doubted though the probe passes")
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if !h.Ailing(ended) {
			t.Fatal("a refusal was believed with no probe")
		}
		dead.Store(true)
		if !h.Ailing(t.Context()) {
			t.Fatal("an outage of posts alone hid a probe that fails")
		}
	})
}

func TestAnOutageOfPostsAloneRisksOnePostForEachLongerPause(t *testing.T) {
	withHealth(t, func(t *testing.T, h *Health, _ *atomic.Bool) {
		failTogether(t, h, crowd)
		risked := 0
		for end := time.Now().Add(10 * time.Minute); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			if window := h.Window(); window > 0 {
				risked += window
				failTogether(t, h, 1)
			}
		}
		if risked < 20 || risked > 32 {
			t.Fatalf("%d posts were risked in ten minutes", risked)
		}
	})
}

func TestTheWindowGrowsByTimeOnlyToACrowdAndThenWithSuccess(t *testing.T) {
	withHealth(t, func(t *testing.T, h *Health, _ *atomic.Bool) {
		expect := func(want int) {
			t.Helper()
			if got := h.Window(); got != want {
				t.Fatalf("the window is %d, want %d", got, want)
			}
		}
		expect(256)
		h.Ramp()
		expect(1)
		time.Sleep(time.Hour)
		expect(crowd)
		for range 10 {
			h.Succeeded("ann")
		}
		expect(crowd + 5)
		time.Sleep(time.Hour)
		expect(256)
	})
}
