package chat

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
)

// A Route is one call of the API.
type Route string

// The routes, for [Server.Requests].
const (
	RoutePing    Route = "GET /api/ping"
	RouteMe      Route = "GET /api/me"
	RoutePost    Route = "POST /api/rooms/{room}/messages"
	RouteHistory Route = "GET /api/rooms/{room}/messages"
	RouteMessage Route = "GET /api/rooms/{room}/messages/{id}"
	RouteDelete  Route = "DELETE /api/rooms/{room}/messages/{id}"
	RouteMembers Route = "GET /api/rooms/{room}/members"
	RouteOther   Route = "" // whatever matches none of the above
)

const defaultHistory = 50

type object = map[string]any

func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc(string(RoutePing), func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{"ok": true})
	})
	for route, handle := range map[Route]userHandler{
		RouteMe:      s.me,
		RoutePost:    s.post,
		RouteHistory: s.history,
		RouteMessage: s.message,
		RouteDelete:  s.delete,
		RouteMembers: s.listMembers,
	} {
		mux.Handle(string(route), s.authorize(handle))
	}
	return mux
}

// ServeHTTP counts the request and answers it.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, route := s.api.Handler(r)
	s.mu.Lock()
	s.requests[Route(route)]++
	handler := s.handler
	s.mu.Unlock()
	handler.ServeHTTP(w, r)
}

type userHandler func(w http.ResponseWriter, r *http.Request, user string)

func (s *Server) authorize(next userHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, members := s.caller(r), s.Members(r.PathValue("room"))
		switch {
		case user == "":
			refuse(w, http.StatusUnauthorized, "unknown token")
		case len(members) > 0 && !slices.Contains(members, user):
			refuse(w, http.StatusForbidden, "not a member of this room")
		default:
			next(w, r, user)
		}
	}
}

func (s *Server) me(w http.ResponseWriter, _ *http.Request, user string) {
	reply(w, http.StatusOK, object{"id": user})
}

func (s *Server) history(w http.ResponseWriter, r *http.Request, _ string) {
	limit := number(r, "limit", defaultHistory)
	messages := []object{}
	s.mu.Lock()
	for _, m := range slices.Backward(s.ledger.rooms[r.PathValue("room")]) {
		if len(messages) == limit {
			break
		}
		if !m.Deleted {
			messages = append(messages, m.object())
		}
	}
	s.mu.Unlock()
	reply(w, http.StatusOK, object{"messages": messages})
}

func (s *Server) message(w http.ResponseWriter, r *http.Request, _ string) {
	m, found := s.find(r.PathValue("room"), r.PathValue("id"))
	if !found {
		refuse(w, http.StatusNotFound, "no such message")
		return
	}
	reply(w, http.StatusOK, m.object())
}

func (s *Server) delete(w http.ResponseWriter, r *http.Request, user string) {
	switch m, found := s.find(r.PathValue("room"), r.PathValue("id")); {
	case !found:
		refuse(w, http.StatusNotFound, "no such message")
	case m.User != user:
		refuse(w, http.StatusForbidden, "not your message")
	default:
		s.mu.Lock()
		s.ledger.byID[m.ID].Deleted = true
		s.mu.Unlock()
		w.WriteHeader(http.StatusNoContent)
	}
}

func (s *Server) listMembers(w http.ResponseWriter, r *http.Request, _ string) {
	users := s.Members(r.PathValue("room"))
	size := number(r, "per_page", len(users))
	from := min((number(r, "page", 1)-1)*size, len(users))
	members := []object{}
	for _, user := range users[from:min(from+size, len(users))] {
		members = append(members, object{"id": user})
	}
	reply(w, http.StatusOK, object{"members": members})
}

// number reads a positive query parameter.
func number(r *http.Request, name string, fallback int) int {
	if n, err := strconv.ParseInt(r.URL.Query().Get(name), 10, 32); err == nil && n > 0 {
		return int(n)
	}
	return fallback
}

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

func refuse(w http.ResponseWriter, status int, why string) {
	reply(w, status, object{"error": why})
}
