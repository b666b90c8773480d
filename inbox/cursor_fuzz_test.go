package inbox

import (
	"cmp"
	"errors"
	"testing"
)

func FuzzACursorHasOneSpellingAndSortsByItsPlace(f *testing.F) {
	f.Add("06639e2b1c4a80r", "06639e2b1c4a81e")
	f.Add("1fffffffffffffr", "20000000000000r")
	f.Add("00000000000000r", "06639E2B1C4A80r")
	f.Add("+6639e2b1c4a80r", "")
	f.Fuzz(func(t *testing.T, first, second string) {
		parse := func(text string) (Cursor, bool) {
			c, err := ParseCursor(text)
			switch {
			case err != nil && (!errors.Is(err, ErrCursor) || c != Cursor{}):
				t.Fatalf("%q gave %+v and %v", text, c, err)
			case err == nil && (c.String() != text || c.stamp == 0 || uint64(float64(c.stamp)) != c.stamp): // Lua counts in floats
				t.Fatalf("%q was taken for %+v", text, c)
			}
			return c, err == nil
		}
		a, aValid := parse(first)
		b, bValid := parse(second)
		if aValid && bValid && a.stamp != b.stamp && cmp.Compare(a.stamp, b.stamp) != cmp.Compare(first, second) {
			t.Fatalf("%q and %q sort in another order than their places", first, second)
		}
	})
}
