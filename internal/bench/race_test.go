package main

import (
	"slices"
	"testing"
)

func TestARowIsJudgedByMediansAgainstTheBestPeer(t *testing.T) {
	runs := func(name string, values ...float64) (figures []figure) {
		for _, value := range values {
			figures = append(figures, figure{name, value})
		}
		return figures
	}
	for _, c := range []struct {
		row      string
		measured results
		want     []string // ratio, must, goal
	}{
		{"async", results{posternAsync: runs(postRate, 900, 250, 10), groupMQAsync: runs(postRate, 50), jetStreamAsync: runs(postRate, 90, 110)},
			[]string{"2.5×", "≥ 2×: yes", "≥ 3×: **no**"}},
		{"async", results{posternAsync: runs(postRate, 900), groupMQAsync: runs(postRate, 50)}, []string{"", "not known", "not known"}},
		{"bigroom", results{posternBig: runs(bigRoomTime, 20), centrifugoBig: runs(bigRoomTime, 100)}, []string{"0.2×", "≤ 0.25×: yes", "≤ 0.125×: **no**"}},
		{"record", results{posternAsync: runs(recordBytes, 513)}, []string{"", "≤ 512: **no**", "≤ 256: **no**"}},
		{"tracing", results{posternTraced: append(runs(postRate, 99), runs(droppedSpans, 0, 1200, 0)...), posternAsync: runs(postRate, 100)},
			[]string{"0.99×", "≥ 0.8×: **no**, up to 1,200 spans dropped", "≥ 0.9×: **no**, up to 1,200 spans dropped"}},
	} {
		chosen, err := choose(rows, c.row)
		if err != nil {
			t.Fatal(err)
		}
		if got := chosen[0].cells(c.measured)[3:]; !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.row, got, c.want)
		}
	}
}
