package load

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
)

// Latencies are timings of the same operation.
type Latencies []time.Duration

// Quantile returns the time within which a share q of them ended.
func (l Latencies) Quantile(q float64) time.Duration {
	slices.Sort(l)
	return l[int(q*float64(len(l)-1)+0.5)]
}

// Sent is what the senders saw.
type Sent struct {
	Start, End time.Time
	Latencies  Latencies
	Retries    int
}

// Send posts the whole plan, with its connections spread over the proxies at addrs.
func (r *Run) Send(addrs ...string) (Sent, error) {
	sent, senders := Sent{Start: time.Now()}, make([]*Sender, r.Connections)
	group, ctx := errgroup.WithContext(context.Background())
	for i := range senders {
		s := r.Sender(addrs[i%len(addrs)])
		senders[i] = s
		group.Go(func() error {
			defer s.Close()
			for number := range r.Posts {
				for lane := i; lane < r.Lanes() && ctx.Err() == nil; lane += r.Connections {
					if err := s.Post(lane, number); err != nil {
						return err
					}
					time.Sleep(r.Pause)
				}
			}
			return nil
		})
	}
	err := group.Wait()
	sent.End = time.Now()
	for _, s := range senders {
		sent.Latencies, sent.Retries = append(sent.Latencies, s.Latencies...), sent.Retries+s.retries
	}
	return sent, err
}

// Sender is one connection to a proxy.
type Sender struct {
	Latencies Latencies // of its posts, retries included

	run     *Run
	client  *fasthttp.HostClient
	request fasthttp.Request
	reply   fasthttp.Response
	body    []byte
	retries int
}

// Sender returns a connection for a caller who paces the posts, and who must Close it.
func (r *Run) Sender(addr string) *Sender {
	s := &Sender{run: r, client: &fasthttp.HostClient{Addr: addr, MaxIdemponentCallAttempts: 1}}
	s.request.Header.SetMethod(fasthttp.MethodPost)
	s.request.Header.SetContentType("application/json")
	if r.Async {
		s.request.Header.Set("Prefer", "respond-async")
	}
	return s
}

// Post sends one of the plan's posts, and repeats it under the same key until it gets a 2xx.
func (s *Sender) Post(lane, number int) error {
	r := s.run
	s.body = r.appendBody(s.body[:0], lane, number)
	s.request.SetBodyRaw(s.body)
	s.request.SetRequestURI(strings.Replace(r.Path, "{room}", r.Room(lane%r.Rooms), 1))
	s.request.SetHost(s.client.Addr)
	s.request.Header.Set("Authorization", bearer+r.User(lane%r.Senders))
	s.request.Header.Set("Idempotency-Key", r.Room(lane)+"-"+strconv.Itoa(number))
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		err := failure(s.client.DoTimeout(&s.request, &s.reply, patience), &s.reply)
		if err == nil {
			s.Latencies = append(s.Latencies, time.Since(start))
			return nil
		}
		if time.Since(start) > patience {
			return fmt.Errorf("post %d to %s: %w", number, r.Room(lane%r.Rooms), err)
		}
		s.retries++
	}
}

// Close disconnects.
func (s *Sender) Close() { s.client.CloseIdleConnections() }

func failure(err error, reply *fasthttp.Response) error {
	if err == nil && reply.StatusCode()/100 != 2 {
		return fmt.Errorf("status %d: %.200s", reply.StatusCode(), reply.Body())
	}
	return err
}

var client = &fasthttp.Client{ReadBufferSize: 16 << 10}

// Call returns the body of a 2xx reply. It sends a body of JSON with POST, and none with GET.
func Call(url, authorization string, body []byte) ([]byte, error) {
	request, reply := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(reply)
	request.SetRequestURI(url)
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	if body != nil {
		request.Header.SetMethod(fasthttp.MethodPost)
		request.Header.SetContentType("application/json")
		request.SetBodyRaw(body)
	}
	if err := failure(client.DoTimeout(request, reply, patience), reply); err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	return slices.Clone(reply.Body()), nil
}

// Each calls do with 0 to n-1, on so many goroutines, and stops at the first error.
func Each(n, goroutines int, do func(i int) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(context.Background())
	for range goroutines {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Retry calls try every few milliseconds until it succeeds, and returns its last error if it never does.
func Retry(try func() error) error {
	for start := time.Now(); ; time.Sleep(4 * time.Millisecond) {
		if err := try(); err == nil || time.Since(start) > 2*patience {
			return err
		}
	}
}
