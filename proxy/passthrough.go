package proxy

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"path"
	"strings"
	"sync"

	"github.com/postern/postern/internal/backend"
)

// leavesBase reports whether dot segments would take a request to something else on the backend's host.
func leavesBase(base, requested string) bool {
	base = strings.TrimRight(base, "/")
	return base != "" && !strings.HasPrefix(path.Clean(base+"/"+requested)+"/", path.Clean(base)+"/")
}

func (p *Proxy) passThrough(w http.ResponseWriter, r *http.Request) {
	p.reverse.ServeHTTP(noGuessing{w}, r)
}

// noGuessing keeps net/http from making up a Content-Type where the backend gives none.
// That must wait for the final reply, since ReverseProxy clears the headers after a 1xx.
type noGuessing struct{ http.ResponseWriter }

func (w noGuessing) WriteHeader(status int) {
	if header := w.Header(); header["Content-Type"] == nil {
		header["Content-Type"] = nil
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w noGuessing) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (p *Proxy) newReverseProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			for _, name := range backend.ForwardingHeaders { // ReverseProxy has dropped some
				if values, ok := r.In.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
		},
		Transport:  roundTripper(p.roundTrip),
		BufferPool: &buffers{},
		ErrorLog:   log.New(io.Discard, "", 0), // its lines can quote a URL or a reply
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, _ error) {
			if r.Context().Err() == nil {
				p.Backend.Nudge()
				p.allowKnownOrigin(w.Header(), r)
				(&Problem{Status: http.StatusBadGateway, Code: "backend_unreachable", Detail: "the backend did not answer"}).write(w)
			}
		},
	}
}

// roundTrip passes a request on, and learns what it can from the reply's head.
func (p *Proxy) roundTrip(r *http.Request) (*http.Response, error) {
	request := &backend.Message{Method: r.Method, Target: backend.Target(r), Host: r.Host, Header: r.Header}
	resp, err := p.Backend.Pool().RoundTrip(r)
	if p.logsOut(request) || err == nil && resp.StatusCode == http.StatusUnauthorized {
		p.Identity.Forget(context.WithoutCancel(r.Context()), request)
	} else if err == nil && resp.StatusCode < 400 {
		p.Identity.Warm(request)
	}
	if err == nil {
		p.learnOrigin(r, resp.Header)
	}
	return resp, err
}

func (p *Proxy) logsOut(request *backend.Message) bool {
	rawPath, query, _ := strings.Cut(request.Target, "?")
	logouts := p.Config.Load().Identity.Logout
	for i := range logouts {
		if _, ok := logouts[i].Matches(request.Method, rawPath, query); ok {
			return true
		}
	}
	return false
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*buffer); ok {
		return kept[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
