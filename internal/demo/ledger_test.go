package demo

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/postern/postern/internal/chat"
)

func TestAuditMarksDoublesAndWrongOrderForEachSender(t *testing.T) {
	t.Parallel()
	post := func(user, key, written string, direct bool) chat.Message {
		return chat.Message{User: user, Key: key, Fields: map[string]any{"written": json.Number(written), "direct": direct}}
	}
	got := audit([]chat.Message{
		post("dispatch", "b", "20", false),
		post("captain", "b", "5", false),
		post("dispatch", "a", "10", true),
		post("dispatch", "a", "10", true),
		{User: "dispatch"},
		{User: "dispatch"},
	})
	want := ledger{
		Entries: []entry{
			{N: 1, User: "dispatch"},
			{N: 2, User: "captain"},
			{N: 3, User: "dispatch", Direct: true, OutOfOrder: true},
			{N: 4, User: "dispatch", Direct: true, DoubleOf: 3},
			{N: 5, User: "dispatch"},
			{N: 6, User: "dispatch"},
		},
		Postern: tally{Stored: 4},
		Direct:  tally{Stored: 2, Doubles: 1, OutOfOrder: 1},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAuditCountsEverythingAndListsTheNewest(t *testing.T) {
	t.Parallel()
	got := audit(make([]chat.Message, 250))
	if got.Postern.Stored != 250 || len(got.Entries) != 100 || got.Entries[0].N != 151 {
		t.Errorf("stored %d, listed %d from number %d", got.Postern.Stored, len(got.Entries), got.Entries[0].N)
	}
}
