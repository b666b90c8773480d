package backend

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/postern/postern/config"
)

var (
	// errNotSent means that no byte of the request was written.
	errNotSent = errors.New("no connection to the backend")
	// errStale means that a connection that had been idle failed before any reply.
	errStale = errors.New("the backend closed a kept connection")
)

const (
	// maxIdle is below the keep-alive of every common server, the shortest being Gunicorn's two seconds.
	// If the backend closes a connection just as a post is written to it, that post is unsure.
	maxIdle     = 1500 * time.Millisecond
	dialTimeout = 3 * time.Second
)

// Pool holds HTTP/1.1 connections to the backend. It stands in for http.Transport, which sends a request
// again by itself and cannot say for certain that one was never sent. It also needs no goroutines.
type Pool struct {
	transport *http.Transport // for the traffic that streams in both directions

	upstream *config.Upstream
	address  string
	tls      *tls.Config

	mu     sync.Mutex
	idle   []*conn // the most recently used is last
	closed bool
}

type conn struct {
	net.Conn
	socket syscall.RawConn
	r      *bufio.Reader
	w      *bufio.Writer
	used   time.Time // zero until it has carried a request
}

func newPool(u *config.Upstream) (*Pool, error) {
	p := &Pool{upstream: u, address: net.JoinHostPort(u.URL.Hostname(), cmp.Or(u.URL.Port(), u.URL.Scheme))}
	if u.URL.Scheme == "https" {
		var err error
		if p.tls, err = u.TLS.Load(); err != nil {
			return nil, fmt.Errorf("upstream.tls: %w", err)
		}
		p.tls.ServerName = cmp.Or(p.tls.ServerName, u.URL.Hostname())
	}
	p.transport = &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: p.tls.Clone(), TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: 1024, IdleConnTimeout: maxIdle, ExpectContinueTimeout: time.Second, DisableCompression: true,
	}
	return p, nil
}

// locate returns the Host header and the target under which the backend gets a client's request.
func (p *Pool) locate(host, target string) (string, string) {
	return cmp.Or(p.upstream.Host, host, p.upstream.URL.Host), strings.TrimRight(p.upstream.URL.EscapedPath(), "/") + target
}

// exchange sends a request at most once, and reads the whole reply. If allowed is not nil,
// it has the last word before the first byte is written.
func (p *Pool) exchange(ctx context.Context, request *Message, deadline time.Time, limit int64, allowed func() bool) (*Message, error) {
	c, err := p.get(ctx, deadline)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotSent, err)
	}
	if ctx.Err() != nil || allowed != nil && !allowed() {
		p.put(c)
		return nil, errNotSent
	}
	_ = c.SetDeadline(deadline)
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	reply := &Message{}
	resp, err := p.roundTrip(c, request, nil) //nolint:bodyclose // it is read to its end, or the connection is closed
	if err == nil {
		reply.Status, reply.Header = resp.StatusCode, resp.Header
		reply.Body, err = readAtMost(resp.Body, resp.ContentLength, limit)
	}
	if stop() && err == nil && !resp.Close {
		p.put(c)
	} else {
		_ = c.Close()
	}
	if err != nil {
		return nil, err
	}
	RemoveHopByHop(reply.Header)
	delete(reply.Header, "Content-Length")
	return reply, nil
}

// roundTrip writes a request and reads the head of its final reply, showing 1xx replies to interim.
func (p *Pool) roundTrip(c *conn, request *Message, interim func(*http.Response)) (*http.Response, error) {
	host, target := p.locate(request.Host, request.Target)
	for _, s := range [...]string{request.Method, " ", target, " HTTP/1.1\r\nHost: ", host, "\r\n"} {
		_, _ = c.w.WriteString(s) // Flush reports any error
	}
	if len(request.Body) > 0 || request.Method == http.MethodPost || request.Method == http.MethodPut || request.Method == http.MethodPatch {
		_, _ = c.w.WriteString("Content-Length: " + strconv.Itoa(len(request.Body)) + "\r\n")
	}
	_ = request.Header.WriteSubset(c.w, framing)
	_, _ = c.w.WriteString("\r\n")
	_, _ = c.w.Write(request.Body)
	// A backend may answer, say with 413, and close before it has read the body; so read even if this fails.
	flushErr := c.w.Flush()
	if _, err := c.r.Peek(1); err != nil {
		if !c.used.IsZero() && !isTimeout(err) {
			err = fmt.Errorf("%w: %w", errStale, err)
		}
		return nil, err
	}
	for {
		resp, err := http.ReadResponse(c.r, &http.Request{Method: request.Method})
		if err != nil {
			return nil, errors.New("the backend's reply is cut short or is not HTTP") // err would quote the reply
		}
		if resp.StatusCode >= 200 {
			resp.Close = resp.Close || flushErr != nil
			if request.Method == http.MethodHead {
				resp.ContentLength = 0
			}
			return resp, nil
		}
		if interim != nil {
			interim(resp)
		}
	}
}

var framing = map[string]bool{"Host": true, "Content-Length": true, "Transfer-Encoding": true, "Expect": true}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

func (p *Pool) get(ctx context.Context, deadline time.Time) (*conn, error) {
	for c := p.pop(); c != nil; c = p.pop() {
		if time.Since(c.used) < maxIdle && c.quiet() {
			return c, nil
		}
		_ = c.Close()
	}
	ctx, cancel := context.WithTimeout(ctx, min(dialTimeout, time.Until(deadline)))
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: raw}
	c.socket, err = raw.(syscall.Conn).SyscallConn()
	if err == nil && p.tls != nil {
		secure := tls.Client(raw, p.tls)
		c.Conn, err = secure, secure.HandshakeContext(ctx)
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	c.r, c.w = bufio.NewReader(c.Conn), bufio.NewWriter(c.Conn)
	return c, nil
}

// quiet reports whether the backend has neither closed an idle connection nor written to it.
func (c *conn) quiet() (quiet bool) {
	_ = c.socket.Control(func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return quiet && c.r.Buffered() == 0
}

func (p *Pool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

// put keeps a connection, and closes those that have been idle for too long.
func (p *Pool) put(c *conn) {
	c.used = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	for len(p.idle) > 0 && (p.closed || c.used.Sub(p.idle[0].used) > maxIdle) {
		_ = p.idle[0].Close()
		p.idle = p.idle[1:]
	}
}

func (p *Pool) close() {
	p.transport.CloseIdleConnections()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		_ = c.Close()
	}
	p.idle, p.closed = nil, true
}
