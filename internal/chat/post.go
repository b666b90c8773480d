package chat

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"time"
)

// A Post is a valid attempt to store a message, as a hook sees it.
type Post struct {
	Message // without an ID
	Request *http.Request
}

// A Fault is how the Server mistreats one post. The zero Fault does not.
//
// The steps come in the order of the fields. A post that passes them all is
// stored and answered as usual, even if its caller has hung up by then.
type Fault struct {
	Store bool            // store it first, whatever follows
	Delay time.Duration   // wait this long
	Block <-chan struct{} // wait for a value on this, or for its closing
	Drop  bool            // close the connection without a reply

	Status int         // answer with this status and Body
	Header http.Header // added to whatever reply is sent
	Body   string
}

// OnPost has decide choose the Fault for each post from now on; nil ends that.
// It is called from many goroutines at once, and may call the Server's methods.
func (s *Server) OnPost(decide func(Post) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onPost = decide
}

func (s *Server) post(w http.ResponseWriter, r *http.Request, user string) {
	m := Message{Room: r.PathValue("room"), User: user, Key: r.Header.Get("Idempotency-Key")}
	if !m.decode(r.Body) {
		refuse(w, http.StatusBadRequest, `the body must be a JSON object with a "text"`)
		return
	}

	s.mu.Lock()
	decide, stopped := s.onPost, s.stopped
	s.mu.Unlock()
	var fault Fault
	if decide != nil {
		fault = decide(Post{Message: m, Request: r})
	}

	if fault.Store {
		m.ID = s.store(m)
	}
	if !fault.hold(stopped) || fault.Drop {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), fault.Header)
	if fault.Status != 0 {
		w.WriteHeader(fault.Status)
		_, _ = io.WriteString(w, fault.Body)
		return
	}
	if !fault.Store {
		m.ID = s.store(m)
	}
	reply(w, http.StatusCreated, object{"id": m.ID})
}

// hold waits out Delay and Block, and reports false if the Server stopped first.
func (f Fault) hold(stopped <-chan struct{}) bool {
	if f.Delay > 0 {
		select {
		case <-time.After(f.Delay):
		case <-stopped:
			return false
		}
	}
	if f.Block != nil {
		select {
		case <-f.Block:
		case <-stopped:
			return false
		}
	}
	return true
}

// decode fills Text and Fields, and reports whether the body was valid.
func (m *Message) decode(body io.Reader) bool {
	var fields object
	decoder := json.NewDecoder(body)
	decoder.UseNumber()
	if decoder.Decode(&fields) != nil {
		return false
	}
	text, ok := fields["text"].(string)
	m.Text = text
	delete(fields, "text")
	if len(fields) > 0 {
		m.Fields = fields
	}
	return ok
}
