package demo

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// A flaky network delays every request, and loses this share of the requests
// and the same share of the replies.
const (
	flakyLoss  = 0.2
	flakyDelay = 1200 * time.Millisecond
)

type weather struct{ offline, flaky bool }

// A network lies between one person and the servers. The browser sees its
// faults as it would see real ones: connections that stall, and that break.
type network struct {
	mu      sync.Mutex
	weather weather
	spell   context.Context // ends when the weather changes, and takes open connections with it
	end     context.CancelFunc
}

func newNetwork() *network {
	n := &network{}
	n.spell, n.end = context.WithCancel(context.Background())
	return n
}

func (n *network) set(w weather) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w != n.weather {
		n.end()
		n.weather = w
		n.spell, n.end = context.WithCancel(context.Background())
	}
}

// carry passes requests to next, as far as the weather allows.
func (n *network) carry(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		n.mu.Lock()
		now, spell := n.weather, n.spell
		n.mu.Unlock()
		if now.offline {
			panic(http.ErrAbortHandler)
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(spell, cancel)()
		r = r.WithContext(ctx)

		if now.flaky {
			select {
			case <-time.After(rand.N(flakyDelay)):
			case <-ctx.Done():
			}
			switch luck := rand.Float64(); {
			case luck < flakyLoss: // the reply is lost
				next.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			case luck < 2*flakyLoss: // the request is lost
				panic(http.ErrAbortHandler)
			}
		}
		next.ServeHTTP(w, r)
	}
}
