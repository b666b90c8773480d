package backend

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/postern/postern/config"
)

func TestWhatAHistoryProves(t *testing.T) {
	t.Parallel()
	in := func(name string) config.Selector { return config.Selector{{Source: config.JSON, Name: name}} }
	byKey := &config.Lookup{EventID: in("id"), Sender: in("user"), Key: in("key")}
	byContent := &config.Lookup{EventID: in("id"), Sender: in("user"), Content: &config.Content{Sent: in("text"), Shown: in("text")}}
	const (
		anchor = `{"id": "anchor"}`
		mine   = `{"id": "mine", "user": "ann", "key": "1", "text": "roger"}`
		bobs   = `{"id": "bobs", "user": "bob", "key": "1", "text": "roger"}`
	)
	found, absent, nothing := Finding{Found: true, EventID: "mine"}, Finding{Absent: true}, Finding{}
	for name, c := range map[string]struct {
		history          string // newest first
		whole            bool
		byKey, byContent Finding
	}{
		"after the last known event":           {bobs + "," + mine + "," + anchor, false, found, found},
		"before the last known event":          {anchor + "," + mine, true, nothing, absent},
		"with no last known event in sight":    {mine, true, found, nothing},
		"only another sender's":                {bobs + "," + anchor, false, absent, absent},
		"missing from all of the history":      {bobs, true, absent, absent},
		"missing from a part of it":            {bobs, false, nothing, nothing},
		"both before and after the last known": {mine + "," + anchor + "," + mine, false, found, found},
	} {
		for l, want := range map[*config.Lookup]Finding{byKey: c.byKey, byContent: c.byContent} {
			post := Sought{Sender: "ann", After: "anchor"}
			if got := post.among(gjson.Parse("["+c.history+"]").Array(), l, &Message{Body: []byte(mine)}, "1", c.whole); got != want {
				t.Errorf("%s, by content %t: got %+v, want %+v", name, l == byContent, got, want)
			}
		}
	}
}
