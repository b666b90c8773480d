package demo

import (
	"crypto/rand"
	"embed"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
)

//go:embed page
var page embed.FS

// front serves the page and its switches, which must outlive a stopped backend,
// and hands every other request to Postern.
func front(board *switchboard, posternAddr string) http.Handler {
	postern, backend := relay(posternAddr), relay(board.backend.Addr())
	run := rand.Text()

	mux := http.NewServeMux()
	mux.Handle("/", postern)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
		http.ServeFileFS(w, r, page, "page/index.html")
	})
	mux.Handle("GET /demo/page/{file}", http.StripPrefix("/demo", http.FileServerFS(page)))
	mux.Handle("PUT /demo/switches/{name}", board)
	mux.Handle("DELETE /demo/switches/{name}", board)
	mux.HandleFunc("GET /demo/state", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		state := map[string]any{"run": run, "switches": board.positions(), "ledger": audit(board.backend.Messages(room))}
		_ = json.NewEncoder(w).Encode(state) // fails only if the caller has gone
	})
	for person, network := range board.networks {
		for road, server := range map[string]http.Handler{"postern": postern, "direct": backend} {
			prefix := "/demo/net/" + person + "/" + road
			mux.Handle(prefix+"/", http.StripPrefix(prefix, network.carry(server)))
		}
	}
	return mux
}

// relay forwards requests to addr with their Host, which Postern compares with a socket's Origin.
func relay(addr string) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	// On a reused connection net/http repeats a post that has a key, and the demo must add no doubles of its own.
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	proxy.ErrorLog = log.New(io.Discard, "", 0) // broken connections are the point
	proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, _ error) {
		if r.Context().Err() != nil {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusBadGateway)
	}
	return proxy
}
