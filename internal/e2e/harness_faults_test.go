package e2e

import (
	"strconv"
	"sync"

	"github.com/postern/postern/internal/chat"
)

// Ways for the backend to leave a post unsure.
var (
	storedThen504 = chat.Fault{Store: true, Status: 504}
	lostThen500   = chat.Fault{Status: 500}
)

// A script is the fault for each attempt at a text, in turn. Later attempts, and other texts, go well.
type script map[string][]chat.Fault

// misbehave makes the backend follow a script. The function that it returns counts the attempts at a text.
func (w *world) misbehave(s script) (attempts func(text string) int) {
	var mu sync.Mutex
	seen := map[string]int{}
	w.chat.OnPost(func(p chat.Post) chat.Fault {
		mu.Lock()
		defer mu.Unlock()
		if seen[p.Text]++; seen[p.Text] > len(s[p.Text]) {
			return chat.Fault{}
		}
		return s[p.Text][seen[p.Text]-1]
	})
	return func(text string) int {
		mu.Lock()
		defer mu.Unlock()
		return seen[text]
	}
}

// stopBackend stops the backend, and waits until the first replica, which must be in this process, knows.
func (w *world) stopBackend() {
	w.t.Helper()
	w.chat.Stop()
	w.server.Backend.Nudge()
	w.awaitMetric(0, "postern_backend_up")
}

func (w *world) startBackend() {
	w.t.Helper()
	must(w.t, w.chat.Start())
	w.server.Backend.Nudge()
}

// awaitPosts waits until the backend has seen n attempts in all.
func (w *world) awaitPosts(n int) {
	w.t.Helper()
	eventuallyEqual(w.t, "attempts at the backend", func() int { return w.chat.Requests(chat.RoutePost) }, n)
}

// series returns prefix1 to prefixN.
func series(prefix string, n int) (all []string) {
	for i := range n {
		all = append(all, prefix+strconv.Itoa(i+1))
	}
	return all
}

// enqueueAll posts the texts in order, each under itself as its key, and returns their ids.
func (u *user) enqueueAll(room string, texts ...string) (ids []string) {
	u.t.Helper()
	for _, text := range texts {
		ids = append(ids, u.enqueue(room, text, key(text)))
	}
	return ids
}

func rowTypes(rows []row) (types []string) {
	for _, r := range rows {
		types = append(types, r.Type)
	}
	return types
}

func (w *world) messageIDs(room string) (ids []string) {
	for _, m := range w.chat.Messages(room) {
		ids = append(ids, m.ID)
	}
	return ids
}
