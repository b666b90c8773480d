package testbed

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// A Link is a TCP relay that stands for the network between a client and a server.
type Link struct {
	Addr string // dial this in place of the server

	target   string
	listener net.Listener
	work     sync.WaitGroup

	mu      sync.Mutex
	life    context.Context // of the present connections
	drop    context.CancelFunc
	cut     bool
	delay   time.Duration
	flowing [2]chan struct{} // by Direction; closed unless stalled
}

// A Direction is one half of a connection.
type Direction int

// The two directions.
const (
	ToServer Direction = iota
	ToClient
)

// Relay starts a Link to target for a test.
func Relay(t TB, target string) *Link {
	t.Helper()
	l, err := StartRelay(target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

// StartRelay starts a Link to the host and port target.
func StartRelay(target string) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{Addr: listener.Addr().String(), target: target, listener: listener}
	l.life, l.drop = context.WithCancel(context.Background())
	l.flowing = [2]chan struct{}{make(chan struct{}), make(chan struct{})}
	l.Heal()
	l.work.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.work.Go(func() { l.serve(client) })
		}
	})
	return l, nil
}

func (l *Link) serve(client net.Conn) {
	defer client.Close()
	l.mu.Lock()
	life, cut := l.life, l.cut
	l.mu.Unlock()
	if cut {
		return
	}
	server, err := new(net.Dialer).DialContext(life, "tcp", l.target)
	if err != nil {
		return
	}
	defer server.Close()

	// The end of either direction is the end of both.
	ctx, end := context.WithCancel(life)
	defer end()
	l.work.Go(func() { defer end(); l.carry(ctx, ToServer, server, client) })
	l.work.Go(func() { defer end(); l.carry(ctx, ToClient, client, server) })
	<-ctx.Done()
}

func (l *Link) carry(ctx context.Context, direction Direction, to io.Writer, from io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		l.mu.Lock()
		flowing, delay := l.flowing[direction], l.delay
		l.mu.Unlock()
		time.Sleep(delay)
		select {
		case <-flowing:
		case <-ctx.Done():
		}
		if err != nil || ctx.Err() != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// Drop closes the present connections, losing what a stall held back. New ones work as before.
func (l *Link) Drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drop()
	l.life, l.drop = context.WithCancel(context.Background())
}

// Cut closes the present connections, and each new one until Heal.
func (l *Link) Cut() {
	l.mu.Lock()
	l.cut = true
	l.mu.Unlock()
	l.Drop()
}

// Stall holds back all bytes in the given directions, or in both, until Heal.
func (l *Link) Stall(directions ...Direction) {
	if len(directions) == 0 {
		directions = []Direction{ToServer, ToClient}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range directions {
		if isClosed(l.flowing[d]) {
			l.flowing[d] = make(chan struct{})
		}
	}
}

// Slow delays each read's worth of bytes, in both directions, until Heal.
func (l *Link) Slow(delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay = delay
}

// Heal undoes Cut, Stall and Slow. What a stall held back now arrives.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut, l.delay = false, 0
	for _, flowing := range l.flowing {
		if !isClosed(flowing) {
			close(flowing)
		}
	}
}

// Close ends the Link and its connections.
func (l *Link) Close() {
	_ = l.listener.Close()
	l.Cut()
	l.work.Wait()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
