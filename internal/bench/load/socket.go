package load

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/coder/websocket"
)

// Socket is a WebSocket that has been greeted, and that answers pings until it is closed.
type Socket struct {
	conn  *websocket.Conn
	news  chan time.Time // when a message came that differs from the one before
	ended chan struct{}
}

// DialPostern opens a user's socket of hints.
func DialPostern(addr, user string) (*Socket, error) {
	return dial("ws://"+addr+"/_postern/v1/live", http.Header{"Authorization": {bearer + user}}, nil)
}

// DialCentrifugo opens Centrifugo's cheapest socket: one-way, anonymous and subscribed to nothing.
func DialCentrifugo(addr string) (*Socket, error) {
	return dial("ws://"+addr+"/connection/uni_websocket", nil, []byte("{}"))
}

func dial(url string, header http.Header, hello []byte) (*Socket, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // the library does
	if err != nil {
		return nil, err
	}
	if hello != nil {
		_ = conn.Write(ctx, websocket.MessageText, hello) // if it fails, so does the read
	}
	_, greeting, err := conn.Read(ctx)
	if err != nil {
		_ = conn.CloseNow()
		return nil, err
	}
	s := &Socket{conn: conn, news: make(chan time.Time, 1), ended: make(chan struct{})}
	go s.read(string(greeting))
	return s, nil
}

func (s *Socket) read(last string) {
	defer close(s.ended)
	for {
		_, message, err := s.conn.Read(context.Background())
		if err != nil {
			return
		}
		if string(message) != last {
			last = string(message)
			select {
			case s.news <- time.Now():
			default:
			}
		}
	}
}

// Hint waits for a new cursor, and returns when it came. A heartbeat only repeats the last.
func (s *Socket) Hint() (time.Time, error) {
	select {
	case at := <-s.news:
		return at, nil
	case <-s.ended:
		return time.Time{}, errors.New("a socket closed")
	case <-time.After(patience):
		return time.Time{}, errors.New("no hint came")
	}
}

// Open reports whether the socket is still connected.
func (s *Socket) Open() bool {
	select {
	case <-s.ended:
		return false
	default:
		return true
	}
}

// Close drops the connection with no farewell, as a network does.
func (s *Socket) Close() {
	_ = s.conn.CloseNow()
	<-s.ended
}
