package admin

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/postern/postern/internal/store"
)

func TestPulseAddsUpReplicasAndTellsIdleFromAbsent(t *testing.T) {
	t.Parallel()
	at := func(ticks int) time.Time { return time.Unix(1_800_000_000, 0).UTC().Add(time.Duration(ticks) * tick) }
	got := pulseOf([]report{
		{At: store.At(at(0)), Span: tick, Depth: 7, Counts: counts{accepted: 10, deliveryLag: 1, deliveryLag + 1: 4e6}},
		{At: store.At(at(0)), Span: 2 * tick, Depth: 8, Counts: counts{accepted: 8, deliveryLag: 3, deliveryLag + 1: 4e6}},
		{At: store.At(at(2)), Span: tick},
	}, at(20)).Points

	want := []Point{{At: at(0), Accepted: 7, Depth: 8, DeliveryLag: new(2.0)}}
	for idle := 2; idle <= 7; idle++ {
		want = append(want, Point{At: at(idle)})
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}
