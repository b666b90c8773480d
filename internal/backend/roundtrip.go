package backend

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"time"
)

// RoundTrip passes a client's request on, with its target byte for byte, and streams the reply.
// Plain reads, which are most of a chat's traffic, take the pool's own connections.
func (p *Pool) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil || r.Method != http.MethodGet || r.Header.Get("Upgrade") != "" {
		return p.transport.RoundTrip(p.located(r))
	}
	if r.Header.Get("User-Agent") == "" { // how ReverseProxy says that there is none
		delete(r.Header, "User-Agent")
	}
	resp, err := p.stream(r)
	if errors.Is(err, errStale) && r.Context().Err() == nil {
		return p.stream(r)
	}
	return resp, err
}

// located readies a request for http.Transport.
func (p *Pool) located(r *http.Request) *http.Request {
	var target string
	r.Host, target = p.locate(r.Host, Target(r))
	path, query, hasQuery := strings.Cut(target, "?")
	r.URL = &url.URL{Scheme: p.upstream.URL.Scheme, Host: p.upstream.URL.Host, Opaque: path, RawQuery: query, ForceQuery: hasQuery}
	if strings.HasPrefix(path, "//") { // as Opaque, this would be taken for a host
		r.URL.Opaque, r.URL.RawPath = "", path
		r.URL.Path, _ = url.PathUnescape(path) // the server has checked it
	}
	// Under these names, Transport would send a bodiless POST again after a failure.
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := r.Header[name]; ok && r.Body == nil {
			delete(r.Header, name)
			r.Header[strings.ToLower(name)] = values
		}
	}
	r.RequestURI = ""
	return r
}

// Target returns a client's path and query as it sent them.
func Target(r *http.Request) string {
	if strings.HasPrefix(r.RequestURI, "/") {
		return r.RequestURI
	}
	return r.URL.RequestURI()
}

func (p *Pool) stream(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	c, err := p.get(ctx, time.Now().Add(dialTimeout))
	if err != nil {
		return nil, err
	}
	_ = c.SetDeadline(time.Time{})
	body := &streamBody{pool: p, conn: c, stop: context.AfterFunc(ctx, func() { _ = c.Close() })}
	resp, err := p.roundTrip(c, &Message{Method: r.Method, Target: Target(r), Host: r.Host, Header: r.Header}, func(interim *http.Response) {
		if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.Got1xxResponse != nil {
			_ = trace.Got1xxResponse(interim.StatusCode, textproto.MIMEHeader(interim.Header))
		}
	})
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	body.Reader, body.reusable = resp.Body, !resp.Close
	resp.Body, resp.Request = body, r
	return resp, nil
}

// streamBody gives its connection back if it was read to the end.
type streamBody struct {
	io.Reader
	pool            *Pool
	conn            *conn
	stop            func() bool
	reusable, ended bool
}

func (b *streamBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.ended = err == io.EOF
	return n, err
}

func (b *streamBody) Close() error {
	c := b.conn
	if c == nil {
		return nil
	}
	b.conn = nil
	if b.stop() && b.ended && b.reusable {
		b.pool.put(c)
		return nil
	}
	return c.Close()
}
