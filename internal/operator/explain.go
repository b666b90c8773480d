package operator

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/postern/postern/internal/admin"
)

// Sought is a post by its id, or else by its sender, its room and perhaps its key.
type Sought struct{ ID, User, Device, Room, Key string }

// Explain tells a post's story, with up to limit members or only the one named. If several posts fit, it lists them.
func (t *Terminal) Explain(ctx context.Context, sought Sought, member string, limit int) error {
	if (sought.ID == "") == (sought.User == "" || sought.Room == "") {
		return errors.New("give a post's id, or else --user and --room")
	}
	if sought.ID == "" {
		found, err := get[admin.Page](ctx, t.Client, "find", map[string]string{"user": sought.User, "device": sought.Device, "room": sought.Room, "key": sought.Key})
		switch {
		case err != nil:
			return err
		case len(found.Posts) == 0:
			return errors.New("no such post is known: it never reached Postern, went direct, or ended longer ago than delivery.remember")
		case len(found.Posts) > 1 || sought.Key == "":
			return t.show(found, func(s *sheet) { s.posts("", found.Posts, time.Now()) })
		}
		sought.ID = found.Posts[0].ID
	}
	story, err := t.story(ctx, sought.ID, member, limit)
	if err != nil {
		return err
	}
	return t.show(story, func(s *sheet) { s.story(story) })
}

func (t *Terminal) story(ctx context.Context, id, member string, limit int) (story admin.Story, err error) {
	members := []admin.Member{}
	for more := true; more; more = story.Audience.Next != "" && (limit == 0 || len(members) < limit) {
		parameters := map[string]string{"member": member, "after": story.Audience.Next, "limit": pageSize(limit, len(members))}
		if story, err = get[admin.Story](ctx, t.Client, "posts/"+url.PathEscape(id), parameters); err != nil {
			return story, err
		}
		members = append(members, story.Audience.Members...)
	}
	story.Audience.Members = members
	return story, nil
}

func (s *sheet) story(story admin.Story) {
	p := story.Post
	s.linef("%s is %s. %s", p.ID, p.State, strings.Join(append([]string{p.Cause}, story.Obstacles...), " "))
	if head := story.Head; head != nil {
		s.linef("First in its room is %s, from %s. %s", head.ID, head.Sender, head.Cause)
	}
	s.row()
	for _, fact := range [][2]string{
		{"Room", p.Room}, {"Sender", p.Sender}, {"Key", p.Key}, {"Event", p.EventID},
		{"Accepted", p.AcceptedAt.Format("2006-01-02 15:04:05.000 MST")}, {"Trace", strings.TrimSpace(story.TraceID + "  " + story.TraceURL)},
	} {
		if fact[1] != "" {
			s.row(fact[:]...)
		}
	}
	if !p.NextAttemptAt.IsZero() {
		s.row("Next try", "in "+span(p.NextAttemptAt.Sub(story.Now)))
	}
	s.row()
	s.row("AT", "STAGE", "TOOK", "DETAIL")
	for _, stage := range story.Stages {
		took := span(stage.End.Sub(stage.Start))
		if stage.End.IsZero() {
			took = span(story.Now.Sub(stage.Start)) + " so far"
		}
		s.row("+"+span(stage.Start.Sub(p.AcceptedAt)), stage.Name, took, stage.Detail)
	}
	s.audience(story.Audience, p.AcceptedAt)
	if len(p.Actions) > 0 {
		var commands []string
		for _, action := range p.Actions {
			commands = append(commands, string(action))
		}
		s.row()
		s.linef("You can: postern %s %s", strings.Join(commands, "|"), p.ID)
	}
}

func (s *sheet) audience(audience admin.Audience, accepted time.Time) {
	if len(audience.Members) == 0 {
		return
	}
	devices := func(names []string) string { return cmp.Or(strings.Join(names, ", "), "-") }
	acknowledged := 0
	s.row()
	s.row("MEMBER", "ROW", "ACKNOWLEDGED ON", "NOT YET ON")
	for _, m := range audience.Members {
		row := "none"
		if !m.RowAt.IsZero() {
			row = "+" + span(m.RowAt.Sub(accepted))
		}
		if len(m.Acknowledged) > 0 {
			acknowledged++
		}
		s.row(m.User, row, devices(m.Acknowledged), devices(m.Behind))
	}
	s.row()
	s.linef("Acknowledged by %d of these %d.", acknowledged, len(audience.Members))
	if audience.Next != "" {
		s.linef("The room has %s: raise --limit, or name one with --member.", admin.Count(audience.Total, "member"))
	}
}
