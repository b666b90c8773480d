package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/postern/postern/config"
)

const (
	// bodyTimeout is how long a client has to send a post's body.
	bodyTimeout = 2 * time.Minute
	// smallBody is the size up to which a body is always taken: it costs less than its connection does.
	smallBody = 16 << 10
)

var errNoBuffer = errors.New("too many large posts are being received (see limits.buffer)")

// meter charges a body to the replica's buffer as it arrives, so that a promised length alone reserves nothing.
type meter struct {
	io.Reader
	p           *Proxy
	limit, read int64
}

func (m *meter) Read(data []byte) (int, error) {
	n, err := m.Reader.Read(data)
	m.read += int64(n)
	if m.p.buffered.Add(int64(n)) > m.limit && m.read > smallBody {
		err = errNoBuffer
	}
	return n, err
}

func (m *meter) release() { m.p.buffered.Add(-m.read) }

// readBody reads a post's body. With a Problem, it returns as much as it has read.
func readBody(w http.ResponseWriter, r *http.Request, m io.Reader, limit config.Size) ([]byte, *Problem) {
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetReadDeadline(time.Now().Add(bodyTimeout))
	defer deadlines.SetReadDeadline(time.Time{}) //nolint:errcheck // only a closed connection fails
	var body []byte
	var err error
	if 0 <= r.ContentLength && r.ContentLength <= smallBody {
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(m, body)
	} else {
		body, err = io.ReadAll(io.LimitReader(m, int64(limit)+1))
	}
	switch {
	case len(body) > int(limit):
		return body, tooLarge(limit)
	case errors.Is(err, errNoBuffer):
		return body, unavailable("overloaded", err.Error())
	case err != nil:
		return nil, badRequest("incomplete_body", "the body did not arrive whole")
	}
	return body, nil
}

func tooLarge(limit config.Size) *Problem {
	return &Problem{Status: http.StatusRequestEntityTooLarge, Code: "body_too_large", Detail: fmt.Sprintf("the body is over the limit of %s", limit)}
}

// unread puts back what was read of a request that is to pass through after all.
func unread(r *http.Request, read []byte) {
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(read), r.Body), r.Body}
}
