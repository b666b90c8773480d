package cache

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLeastRecentlyUsedGiveWayByWeight(t *testing.T) {
	c := New[string](6, 0, func(v string) int { return len(v) })
	c.Set("a", "11")
	c.Set("b", "22")
	c.Set("b", "22") // replacing a value must not count it twice
	c.Set("c", "33")
	c.Get("a")
	c.Set("d", "4")
	for key, want := range map[string]bool{"a": true, "b": false, "c": true, "d": true} {
		if _, ok := c.Get(key); ok != want {
			t.Errorf("%s is kept: %v, want %v", key, ok, want)
		}
	}
}

func TestAValueIsLoadedAgainOnlyOnceItHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, loads := New[string, int](10, time.Second, nil), 0
		for _, want := range []int{1, 1, 2} {
			if got, _ := Load(c, "k", func() (int, error) { loads++; return loads, nil }); got != want {
				t.Fatalf("got load %d, want %d", got, want)
			}
			time.Sleep(600 * time.Millisecond)
		}
	})
}
