package demo

import (
	"errors"
	"maps"
	"net/http"
	"sync"

	"github.com/postern/postern/internal/chat"
)

// The switches, beside one for each person that [offline] names.
const (
	flaky    = "flaky"    // the people's networks stall and drop requests
	stopped  = "stopped"  // the backend's port is closed
	lossy    = "lossy"    // the backend stores each post and hangs up
	refusing = "refusing" // the backend answers each post with 403
	direct   = "direct"   // the page goes around Postern
)

func offline(person string) string { return person + "-offline" }

var errNoSuchSwitch = errors.New("no such switch")

// A switchboard breaks and mends the backend and the people's networks.
type switchboard struct {
	backend  *chat.Server
	networks map[string]*network // by person

	mu sync.Mutex
	on map[string]bool
}

func newSwitchboard(backend *chat.Server) *switchboard {
	b := &switchboard{
		backend:  backend,
		networks: map[string]*network{},
		on:       map[string]bool{flaky: false, stopped: false, lossy: false, refusing: false, direct: false},
	}
	for _, person := range people {
		b.networks[person] = newNetwork()
		b.on[offline(person)] = false
	}
	return b
}

func (b *switchboard) positions() map[string]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.on)
}

func (b *switchboard) set(name string, on bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, known := b.on[name]; !known {
		return errNoSuchSwitch
	}
	b.on[name] = on

	for person, n := range b.networks {
		n.set(weather{offline: b.on[offline(person)], flaky: b.on[flaky]})
	}
	var fault chat.Fault
	switch {
	case b.on[refusing]:
		fault = chat.Fault{Status: http.StatusForbidden, Body: `{"error":"the room is read-only"}`}
	case b.on[lossy]:
		fault = chat.Fault{Store: true, Drop: true}
	}
	b.backend.OnPost(func(chat.Post) chat.Fault { return fault })
	if b.on[stopped] {
		b.backend.Stop()
		return nil
	}
	return b.backend.Start()
}

// ServeHTTP turns a switch on for PUT, and off for DELETE. Another site's page
// can send neither without a preflight, which nothing here answers.
func (b *switchboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch err := b.set(r.PathValue("name"), r.Method == http.MethodPut); {
	case errors.Is(err, errNoSuchSwitch):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}
