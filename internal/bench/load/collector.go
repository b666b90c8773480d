package load

import (
	"net"
	"sync"

	"github.com/valyala/fasthttp"
	"google.golang.org/protobuf/encoding/protowire"
)

// spanNames is the path of field numbers through an OTLP ExportTraceServiceRequest:
// resource_spans, scope_spans, spans, name.
var spanNames = []protowire.Number{1, 2, 2, 5}

// Collector is an OTLP/HTTP receiver that counts spans by name. Its zero value is ready to Serve.
type Collector struct {
	mu    sync.Mutex
	spans map[string]int
}

// Serve answers until the listener is closed.
func (c *Collector) Serve(listener net.Listener) { serve(listener, c.handle) }

// Spans returns how many of that name have come.
func (c *Collector) Spans(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.spans[name]
}

func (c *Collector) handle(call *fasthttp.RequestCtx) {
	body, err := call.Request.BodyUncompressed()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.spans == nil {
		c.spans = map[string]int{}
	}
	if call.SetContentType("application/x-protobuf"); err != nil || string(call.Path()) != "/v1/traces" || !c.count(body, spanNames) {
		call.SetStatusCode(fasthttp.StatusBadRequest)
	}
}

// count tallies the values at the end of a path, and reports whether the message was well formed.
func (c *Collector) count(message []byte, path []protowire.Number) bool {
	if len(path) == 0 {
		c.spans[string(message)]++
		return true
	}
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return false
		}
		if number == path[0] && kind == protowire.BytesType {
			if value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):]); !c.count(value, path[1:]) {
				return false
			}
		}
		message = message[length:]
	}
	return true
}
