package load

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
)

// Centrifugo uses a Centrifugo server as an inbox for each user: a channel with history for each,
// and one deduplicated broadcast for each message. It is handed the members, and no post goes through it.
type Centrifugo struct {
	run      *Run
	addr     string
	channels [][]byte // each room's, as JSON
}

// Centrifugo returns a client of the server at addr.
func (r *Run) Centrifugo(addr string) *Centrifugo {
	c := &Centrifugo{run: r, addr: addr, channels: make([][]byte, r.Rooms)}
	for room := range r.Rooms {
		c.channels[room], _ = json.Marshal(r.members(room)) // strings always encode
	}
	return c
}

// Broadcast enters one of the plan's posts in the ledger, and returns once every member has its row.
func (c *Centrifugo) Broadcast(room, number int) error {
	r := c.run
	event, _ := r.store(room, r.User(room), nil, r.appendBody(nil, room, number))
	reply, err := Call("http://"+c.addr+"/api/broadcast", "", fmt.Appendf(nil,
		`{"channels":%s,"idempotency_key":"%d-%d","data":{"room":"r%[2]d","event_id":%[4]q,"sender":%[5]q}}`,
		c.channels[room], room, number, eventID(event), r.User(room)))
	if err == nil && bytes.Count(reply, []byte(`"offset"`)) != bytes.Count(c.channels[room], []byte(","))+1 {
		return fmt.Errorf("broadcast: %.200s", reply)
	}
	return err
}

// Inbox returns all of a user's rows.
func (c *Centrifugo) Inbox(user string) (rows []Row, err error) {
	body, err := Call("http://"+c.addr+"/api/history", "", []byte(`{"limit":-1,"channel":`+strconv.Quote(user)+`}`))
	if err != nil {
		return nil, err
	}
	var reply struct {
		Result struct{ Publications []struct{ Data Row } }
	}
	err = json.Unmarshal(body, &reply)
	for _, publication := range reply.Result.Publications {
		rows = append(rows, Row{Room: c.run.Name + "-" + publication.Data.Room, EventID: publication.Data.EventID})
	}
	return rows, err
}
