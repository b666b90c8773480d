// Package cache is a bounded, least-recently-used cache that is safe for concurrent use and has no goroutines.
package cache

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"
)

// Cache keeps values up to a total weight.
type Cache[K comparable, V any] struct {
	capacity int
	ttl      time.Duration
	weigh    func(V) int
	loads    singleflight.Group

	mu     sync.Mutex
	items  *simplelru.LRU[K, item[V]]
	weight int
}

type item[V any] struct {
	value  V
	weight int
	stored time.Time
}

// New returns a Cache. With a zero ttl values do not expire, and with a nil weigh each weighs one.
func New[K comparable, V any](capacity int, ttl time.Duration, weigh func(V) int) *Cache[K, V] {
	c := &Cache[K, V]{capacity: capacity, ttl: ttl, weigh: weigh}
	c.items, _ = simplelru.NewLRU(math.MaxInt, func(_ K, gone item[V]) { c.weight -= gone.weight }) // the size is valid
	return c
}

// Get returns a key's value, if it has one.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.get(key)
}

// Set stores a value.
func (c *Cache[K, V]) Set(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(key, value)
}

// SetIfAbsent stores a value unless the key has one, and returns the one that it then has.
func (c *Cache[K, V]) SetIfAbsent(key K, value V) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.get(key); ok {
		return known
	}
	c.set(key, value)
	return value
}

// Delete forgets a key.
func (c *Cache[K, V]) Delete(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items.Remove(key)
}

// Len returns how many keys it holds, expired ones among them.
func (c *Cache[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.items.Len()
}

// Load returns a key's value, calling load if it has none. Callers who miss together share one call.
func Load[V any](c *Cache[string, V], key string, load func() (V, error)) (V, error) {
	if value, ok := c.Get(key); ok {
		return value, nil
	}
	loaded, err, _ := c.loads.Do(key, func() (any, error) {
		value, err := load()
		if err == nil {
			c.Set(key, value)
		}
		return value, err
	})
	value, _ := loaded.(V)
	return value, err
}

func (c *Cache[K, V]) get(key K) (value V, ok bool) {
	if found, ok := c.items.Get(key); ok && (c.ttl == 0 || time.Since(found.stored) < c.ttl) {
		return found.value, true
	}
	return value, false
}

func (c *Cache[K, V]) set(key K, value V) {
	added := item[V]{value, 1, time.Now()}
	if c.weigh != nil {
		added.weight = c.weigh(value)
	}
	c.items.Remove(key)
	c.items.Add(key, added)
	for c.weight += added.weight; c.weight > c.capacity; {
		c.items.RemoveOldest()
	}
}
