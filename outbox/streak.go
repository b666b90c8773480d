package outbox

import (
	"time"

	"github.com/postern/postern/internal/store"
)

// manyRooms is how many rooms a sender must fail in, with no success between, to be slowed down in all.
const manyRooms = 5

// streak counts a sender's posts that have ended as unknown, one after another: in one room or, under
// the room "", in all. No one sender can cause an outage, so this is what keeps a backend that fails
// every post from using up a lone sender's backlog.
type streak struct {
	count int
	until store.Millis  // the next post waits until then
	took  time.Duration // the last one's attempt, which the sender has not been charged for
}

// noteStreak takes in a post that has ended.
func (o *Outbox) noteStreak(p *Post) {
	here, everywhere := member{p.Room, p.Sender}, member{"", p.Sender}
	if p.State != Unknown || p.Faults == 0 {
		if o.streaks.Len() > 0 && (p.State == Delivered || p.Reason == ReasonRefused) {
			o.streaks.Delete(here)
			o.streaks.Delete(everywhere)
		}
		return
	}
	backoff, now := o.cfg.Load().Delivery.Backoff, store.Now()
	o.streaking.Lock()
	defer o.streaking.Unlock()
	room, _ := o.streaks.Get(here)
	all, _ := o.streaks.Get(everywhere)
	if room.count == 0 || all.count >= manyRooms {
		all.count++
		all.until = now.Add(backoff.After(all.count - manyRooms + 1))
		o.streaks.Set(everywhere, all)
	}
	o.streaks.Set(here, streak{room.count + 1, now.Add(backoff.After(room.count + 1)), time.Duration(p.Last().TookMS) * time.Millisecond})
}

// paced reports whether a post that is ready to be sent must first wait out its sender's streak, and tells the
// turn for how long. Of a sender who fails everywhere, it lets one post go for each pause.
func (o *Outbox) paced(t *turn) bool {
	if o.streaks.Len() == 0 {
		return false
	}
	here, everywhere, now := member{t.post.Room, t.post.Sender}, member{"", t.post.Sender}, store.Now()
	o.streaking.Lock()
	defer o.streaking.Unlock()
	if room, _ := o.streaks.Get(here); room.until > now {
		t.notBefore, t.owed, room.took = room.until, room.took, 0
		o.streaks.Set(here, room)
		return true
	}
	all, _ := o.streaks.Get(everywhere)
	if all.count < manyRooms {
		return false
	}
	if all.until > now {
		t.notBefore = all.until
		return true
	}
	all.until = now.Add(o.cfg.Load().Delivery.Backoff.After(all.count - manyRooms + 1))
	o.streaks.Set(everywhere, all)
	return false
}
