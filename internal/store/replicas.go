package store

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// grace is how long a replica that has left its primary is still waited for. It may have left because it
// was promoted, and until the others follow it they would confirm writes that the new primary never sees.
const grace = 5 * time.Second

// replicas knows how many of each primary's replicas must confirm a write.
type replicas struct {
	mu    sync.Mutex
	least int
	peaks map[string]peak // by replication id, which a promotion changes
}

// peak is the most replicas that a primary has lately had, and when it last had them.
type peak struct {
	count int
	at    time.Time
}

// quorum is a primary's count of replicas: those in step with it, and those that must confirm a write.
type quorum struct{ online, wanted int }

func (q quorum) short() bool { return q.online < q.wanted }

func (q quorum) err(have int) error {
	return fmt.Errorf("a write needs %d of Valkey's replicas, and %d answer (see valkey.min_replicas)", q.wanted, have)
}

func (r *replicas) atLeast(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.least = max(r.least, n)
}

func (r *replicas) quorum(i info) quorum {
	online, id := strings.Count(string(i), "state=online"), i.get("master_replid")
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, p := range r.peaks {
		if time.Since(p.at) > grace {
			delete(r.peaks, id)
		}
	}
	if online > 0 && online >= r.peaks[id].count {
		if r.peaks == nil {
			r.peaks = map[string]peak{}
		}
		r.peaks[id] = peak{online, time.Now()}
	}
	return quorum{online, max(r.least, r.peaks[id].count)}
}

// info is the reply to INFO.
type info string

func (i info) get(field string) string {
	_, rest, _ := strings.Cut(string(i), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}
