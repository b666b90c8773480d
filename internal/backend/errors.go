package backend

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// ErrRefused means that the backend will not answer a request, under these credentials at least.
var ErrRefused = errors.New("refused")

// Busy is the error for a reply that says to ask again later.
type Busy struct {
	Status  int
	RetryAt time.Time // zero if it does not say when
}

func (b *Busy) Error() string { return "status " + strconv.Itoa(b.Status) }

// usable returns nil for a 2xx, *Busy, or ErrRefused.
func usable(reply *Message) error {
	switch s := reply.Status; {
	case s/100 == 2:
		return nil
	case s >= 500 || s == http.StatusRequestTimeout || s == http.StatusTooEarly || s == http.StatusTooManyRequests:
		return &Busy{s, retryAt(reply, nil)}
	}
	return fmt.Errorf("%w with status %d", ErrRefused, reply.Status)
}
