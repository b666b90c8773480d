package proxy

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
)

// setForwarded tells the backend who the client is. What the request says of that is kept only from a trusted proxy.
func setForwarded(r *http.Request, trusted []config.Network) {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	address := peer.Addr().Unmap().WithZone("")
	hops := []string{address.String()}
	if !slices.ContainsFunc(trusted, func(n config.Network) bool { return n.Contains(address) }) {
		for _, name := range backend.ForwardingHeaders {
			delete(r.Header, name)
		}
		r.Header["X-Real-Ip"] = hops // a backend that reads only this would give all users one rate limit
	}
	if earlier := r.Header["X-Forwarded-For"]; len(earlier) > 0 {
		hops = []string{strings.Join(earlier, ", ") + ", " + hops[0]}
	}
	r.Header["X-Forwarded-For"] = hops
	if len(r.Header["X-Forwarded-Host"]) == 0 {
		r.Header["X-Forwarded-Host"] = []string{r.Host}
	}
	if len(r.Header["X-Forwarded-Proto"]) == 0 {
		scheme := "http"
		if r.TLS != nil {
			scheme = "https"
		}
		r.Header["X-Forwarded-Proto"] = []string{scheme}
	}
}
