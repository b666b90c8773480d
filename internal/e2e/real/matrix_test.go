package real

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"maunium.net/go/mautrix"
	"maunium.net/go/mautrix/event"
	"maunium.net/go/mautrix/id"

	"github.com/postern/postern/internal/testbed"
)

// outage is how long Dendrite stays down.
const outage = 20 * time.Second

// journey is the room after each client has sent, edited, sent and redacted, and then sent three more in the outage.
var journey = []string{"Divert to LIS", "* Divert to OPO", "", "", "late 1", "late 2", "late 3"}

// awaitPosts waits until Postern has counted so many posts with a result.
func awaitPosts(t *testing.T, postern *testbed.Replica, result string, count int) {
	t.Helper()
	eventuallyEqual(t, fmt.Sprint(count, " posts are counted as ", result), func() bool {
		_, metrics := call("GET", postern.AdminURL+"/metrics", "")
		return slices.ContainsFunc(strings.Split(metrics, "\n"), func(line string) bool {
			return strings.HasPrefix(line, "postern_posts_total{") && strings.HasSuffix(line, fmt.Sprintf(`%q} %d`, result, count))
		})
	}, true)
}

func TestMautrixRidesOutAStopOfDendrite(t *testing.T) {
	t.Parallel()
	d, ctx := startDendrite(t), t.Context()
	postern, room := startPostern(t, withPreset("dendrite", d.url)), id.RoomID(d.room)
	alice, err := mautrix.NewClient(postern.URL, "", "")
	must(t, err)
	alice.DefaultHTTPRetries = 4 // as its bridges have it
	_, err = alice.Login(ctx, &mautrix.ReqLogin{Type: mautrix.AuthTypePassword, Password: password, StoreCredentials: true,
		Identifier: mautrix.UserIdentifier{Type: mautrix.IdentifierTypeUser, User: "alice"}})
	must(t, err)

	eventuallyEqual(t, "the room is in a sync", func() bool {
		synced, err := alice.SyncRequest(ctx, 0, "", "", false, event.PresenceOnline)
		return err == nil && synced.Rooms.Join[room] != nil
	}, true)
	chart := strings.Repeat("chart ", 50_000)
	upload, err := alice.UploadBytes(ctx, []byte(chart), "text/plain")
	must(t, err)
	_, downloaded := call("GET", postern.URL+"/_matrix/media/v3/download/localhost/"+upload.ContentURI.FileID, "")
	equal(t, "the download is the upload", downloaded == chart, true)

	first, err := alice.SendText(ctx, room, "Divert to LIS")
	must(t, err)
	edit := &event.MessageEventContent{MsgType: event.MsgText, Body: "Divert to OPO"}
	edit.SetEdit(first.EventID)
	_, err = alice.SendMessageEvent(ctx, room, event.EventMessage, edit)
	must(t, err)
	mistake, err := alice.SendText(ctx, room, "Wrong room")
	must(t, err)
	_, err = alice.RedactEvent(ctx, room, mistake.EventID)
	must(t, err)

	d.stop(4)
	back := time.After(outage)
	var wg sync.WaitGroup
	defer wg.Wait()
	for i, text := range journey[4:] { // all three wait in Postern at once
		wg.Go(func() {
			if _, err := alice.SendText(ctx, room, text); err != nil {
				t.Errorf("%s: %v", text, err)
			}
		})
		awaitPosts(t, postern, "accepted", 5+i)
	}
	<-back
	must(t, d.Start(ctx))
	wg.Wait()

	eventuallyEqual(t, "the room", func() []string { return d.history("content.body") }, journey)
	// Bob has not spoken to Postern until now.
	eventuallyEqual(t, "bob's inbox", func() []string { return inbox(postern, d.bob, "rows.#.event_id") }, d.history("event_id"))
	_, page := call("GET", postern.URL+"/_postern/v1/inbox?expand=true", "", "Authorization", "Bearer "+d.bob)
	equal(t, "bob's messages, without the redacted one", stringsAt(page, "rows.#.message.content.body"),
		slices.DeleteFunc(slices.Clone(journey), func(text string) bool { return text == "" }))
}

func TestMatrixJSSDKRidesOutAStopOfDendrite(t *testing.T) {
	t.Parallel()
	d := startDendrite(t)
	// With the preset's own wait, one request would outlast the outage. This makes the SDK see an error, and retry.
	// Dendrite returns during that retry: see docs/presets.md for what the SDK does if a post is delivered between two.
	postern := startPostern(t, withPreset("dendrite", d.url)+"\ndelivery: {wait: 19s}")
	runScript(t, map[string]func(){
		"stop": func() { d.stop(4) },
		"return": func() {
			back := time.After(outage)
			awaitPosts(t, postern, "repeat", 1)
			<-back
			must(t, d.Start(t.Context()))
		},
	}, "testdata/matrix.js", postern.URL, d.room, password)
	eventuallyEqual(t, "the room", func() []string { return d.history("content.body") }, journey)
	eventuallyEqual(t, "bob's inbox", func() []string { return inbox(postern, d.bob, "rows.#.event_id") }, d.history("event_id"))
}
