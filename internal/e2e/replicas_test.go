package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/chat"
)

func TestAnyReplicaTakesAnyCall(t *testing.T) {
	t.Parallel()
	w := start(t)
	a, b, c := w.replica, w.addReplica(), w.addReplica()
	w.chat.SetMembers("ops", "ann", "bob")
	socket := c.as("bob").live()
	socket.next()
	answer := make(chan struct{})
	w.misbehave(script{"m1": {{Block: answer}}})

	id := a.as("ann").enqueue("ops", "m1", key("m1"))
	repeat := inBackground(func() *reply { return b.as("ann").post("ops", "m1", key("m1")) })
	b.awaitMetric(1, "postern_posts_total", `result="repeat"`)
	c.as("ann").awaitState(id, "sending")
	for i, text := range series("m", 9)[1:] {
		[]*replica{a, b, c}[i%3].as("ann").enqueue("ops", text)
	}
	close(answer)
	equal(t, "the repeat's reply", repeat().expect(201).json("id"), "m1")
	equal(t, "a later repeat", c.as("ann").post("ops", "m1", key("m1")).header.Get("Idempotent-Replayed"), "true")
	w.awaitTexts("ops", series("m", 9)...)

	rows := b.as("bob").awaitRows(9)
	socket.await(rows[8].Cursor)
	a.as("bob").do("POST", api+"/inbox/ack", `{"device": "phone", "cursor": "`+rows[6].Cursor+`"}`).expect(204)
	equal(t, "the rows after the acknowledgement", eventIDs(c.as("bob").inbox("device=phone").Rows), []string{"m8", "m9"})
}

func TestOneKeyRacedOverReplicasMakesOneMessage(t *testing.T) {
	t.Parallel()
	w := start(t)
	replicas := []*replica{w.replica, w.addReplica()}
	for _, text := range series("m", 10) {
		var calls []func() *reply
		for i := range 6 {
			calls = append(calls, inBackground(func() *reply { return replicas[i%2].as("ann").post("ops", text, key(text)) }))
		}
		for _, call := range calls {
			equal(t, "the message", call().expect(201).json("id"), text)
		}
	}
	w.awaitPosts(10)
}

func TestADeadReplicasRoomsMoveAndOnlyItsMarkedPostIsUnsure(t *testing.T) {
	t.Parallel()
	for want, layer := range map[string]string{"delivered": dedupe, "unknown": `delivery: {timeout: 5s}`} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, layer)
			doomed := w.addProcess("{}")
			attempts := w.misbehave(script{"m1": {{Store: true, Block: make(chan struct{})}}})
			began := time.Now()
			ids := doomed.as("ann").enqueueAll("ops", series("m", 3)...)
			w.awaitTexts("ops", "m1")
			doomed.process.Kill()

			heir := w.addReplica()
			w.awaitTexts("ops", series("m", 3)...)
			t.Logf("the room moved %v after its post was made", time.Since(began))
			if want == "unknown" && time.Since(began) < 10*time.Second { // a lease alone is six
				t.Error("the room did not wait out the dead replica's attempt")
			}
			equal(t, "attempts reported", heir.as("ann").awaitState(ids[0], want).Attempts, attempts("m1"))
			heir.as("ann").awaitState(ids[2], "delivered")
			equal(t, "takeovers", heir.metric("postern_takeovers_total"), 1)
		})
	}
}

func TestAReplicaThatThawsAfterItsLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dedupe)
	w.chat.SetMembers("ops", "ann", "bob")
	frozen := w.addProcess("{}")
	stale, current := make(chan struct{}), make(chan struct{})
	attempts := w.misbehave(script{"m1": {{Block: stale, Status: 201, Body: `{"id": "stale"}`}, {Block: current}}})
	ids := frozen.as("ann").enqueueAll("ops", series("m", 3)...)
	w.awaitPosts(1)
	frozen.process.Freeze()
	close(stale)

	// It thaws with a success in hand, for the very post that another replica has marked.
	heir := w.addReplica()
	w.awaitPosts(2)
	frozen.process.Thaw()
	must(t, frozen.process.Terminate(t.Context())) // which waits for all its turns to end
	equal(t, "the post", heir.as("ann").receipt(ids[0]).State, "sending")
	close(current)
	w.awaitTexts("ops", series("m", 3)...)
	equal(t, "bob's rows", eventIDs(heir.as("bob").awaitRows(3)), series("m", 3))
	equal(t, "attempts", []int{attempts("m1"), attempts("m2"), attempts("m3")}, []int{2, 1, 1})
}

func TestEveryRoomDrainsAfterReplicasAreKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dedupe, `{recipients: null, log: {level: info}, limits: {sender_queue: 10000}}`)
	replicas := []*replica{w.addProcess("{}"), w.addProcess("{}")}
	w.chat.OnPost(func(chat.Post) chat.Fault { return chat.Fault{Delay: 20 * time.Millisecond} })
	rooms := series("room", 1000)
	var wg sync.WaitGroup
	for some := range slices.Chunk(rooms, 100) {
		wg.Go(func() {
			for i, room := range some {
				for try := i; replicas[try%2].as("ann").post(room, "hello", async, key("1")).status/100 != 2 && t.Context().Err() == nil; try++ {
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	}
	for i, stored := range []int{200, 500, 800} {
		eventually(t, "more posts are stored", func() bool { return w.chat.Stored() >= stored })
		must(t, replicas[i%2].process.Restart(t.Context()))
	}
	wg.Wait()
	w.awaitMetric(0, "postern_outbox_rooms")
	for _, room := range rooms {
		equal(t, "the messages in "+room, w.chat.Texts(room), []string{"hello"})
	}
}

func TestARollingRestartUnderLoadRefusesNothingAndMakesNoUnknown(t *testing.T) {
	t.Parallel()
	w := start(t, `shutdown_delay: 2s`)
	replicas := []*replica{w.replica, w.addReplica()}
	w.chat.OnPost(func(chat.Post) chat.Fault { return chat.Fault{Delay: 30 * time.Millisecond} })

	// The balancer sends new calls only to replicas that are not being stopped, and does not wait for old ones.
	var balancer [2]atomic.Pointer[replica]
	balancer[0].Store(replicas[0])
	balancer[1].Store(replicas[1])
	var wg sync.WaitGroup
	var done atomic.Bool
	defer wg.Wait()
	defer done.Store(true)
	senders := series("user", 6)
	sent := make([][]string, len(senders))
	for i, sender := range senders {
		wg.Go(func() {
			for n := 0; n < 5000 && !done.Load(); n++ {
				text, prefer, want := strconv.Itoa(n), async, 202
				if n%3 == 2 {
					prefer, want = header("Prefer", ""), 201
				}
				if r := balancer[n%2].Load().as(sender).post(fmt.Sprint("room", i%3), text, prefer); r.status != want {
					t.Errorf("got %d, want %d: %s", r.status, want, r.body)
					return
				}
				sent[i] = append(sent[i], text)
			}
		})
	}
	for i, old := range replicas {
		stored := w.chat.Stored()
		eventually(t, "posts are flowing", func() bool { return w.chat.Stored() > stored+20 })
		replicas[i] = w.addReplica()
		balancer[i].Store(replicas[i])
		old.stop()
	}
	done.Store(true)
	wg.Wait()

	replicas[0].awaitMetric(0, "postern_outbox_depth")
	equal(t, "unknown posts", replicas[0].metric("postern_outbox_unknown"), 0)
	for i, sender := range senders {
		var got []string
		for _, m := range w.chat.Messages(fmt.Sprint("room", i%3)) {
			if m.User == sender {
				got = append(got, m.Text)
			}
		}
		equal(t, sender+"'s messages", got, sent[i])
	}
}
