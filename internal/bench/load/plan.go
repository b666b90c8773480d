package load

import (
	"cmp"
	"strconv"
	"time"
)

// Plan is one workload. It consists of lanes: a lane is one sender in one room, who posts message n+1
// only once n has been answered. There are as many lanes as rooms or senders, whichever is more.
type Plan struct {
	Name    string // starts its rooms' names and its keys; no two plans of a backend may share it
	Users   string // starts its users' names; default "u"
	Rooms   int
	Senders int
	Posts   int // in each lane

	Size        int           // bytes in a body; default 216, which holds about 200 of text
	Connections int           // default: one for each sender
	Async       bool          // send Prefer: respond-async
	Pause       time.Duration // between the posts of a connection
	Delay       time.Duration // the backend's time for each post
	Path        string        // where the proxy takes posts; default: where the backend does

	// Members lists a room's members by their numbers. Nil: rooms are empty.
	Members func(room int) []int
}

func (p Plan) withDefaults() Plan {
	p.Users, p.Size = cmp.Or(p.Users, "u"), cmp.Or(p.Size, 216)
	p.Connections, p.Path = cmp.Or(p.Connections, p.Senders), cmp.Or(p.Path, "/api/rooms/{room}/messages")
	return p
}

// Teams returns a plan in which each room has its own members, of whom the first sends.
// Their names start as the plan's does.
func Teams(name string, rooms, members, posts int) Plan {
	return Plan{Name: name, Users: name[:1], Rooms: rooms, Senders: rooms, Posts: posts, Members: func(room int) []int {
		users := make([]int, members)
		for i := range users {
			users[i] = room + i*rooms
		}
		return users
	}}
}

// Lanes returns the number of lanes.
func (p Plan) Lanes() int { return max(p.Rooms, p.Senders) }

// Total returns the number of posts.
func (p Plan) Total() int { return p.Lanes() * p.Posts }

// Room names a room.
func (p Plan) Room(number int) string { return p.Name + "-r" + strconv.Itoa(number) }

// User names a user.
func (p Plan) User(number int) string { return p.Users + strconv.Itoa(number) }
