package backend

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
)

const (
	// maxMembers ends a list that never does.
	maxMembers = 2_000_000
	// throttlePatience is how long one page may be held up by a rate limit.
	throttlePatience = 2 * time.Minute
)

// Members lists a room's members, each once, through all the pages. It asks under the service
// account if there is one, and else in the caller's name.
func (b *Backend) Members(ctx context.Context, r *config.Recipients, room string, caller *Message) ([]string, error) {
	if len(r.Headers) > 0 {
		caller = &Message{Host: caller.Host}
	}
	members, err := b.list(ctx, r, r.Request, room, caller)
	if errors.Is(err, ErrRefused) && !r.Otherwise.IsZero() {
		return b.list(ctx, r, r.Otherwise, room, caller)
	}
	return members, err
}

func (b *Backend) list(ctx context.Context, r *config.Recipients, ask config.Request, room string, caller *Message) ([]string, error) {
	var members []string
	seen, visited := map[string]bool{}, map[string]bool{"": true}
	for page, offset, cursor := 0, 0, ""; len(members) < maxMembers; page++ {
		request, err := b.request(ask, map[string]string{"room": room}, caller)
		if err != nil {
			return nil, err
		}
		for name, value := range r.Headers {
			request.Header.Set(name, value)
		}
		p := r.Paging
		if p != nil {
			turn(request, p, page, offset, cursor)
		}
		reply, err := b.page(ctx, request, page == 0)
		if err == nil && page > 0 && len(p.Cursor) == 0 && pastTheEnd(reply, r.Users) {
			return members, nil
		}
		if err == nil {
			err = usable(reply)
		}
		if err != nil {
			return nil, fmt.Errorf("members: %w", err)
		}
		users, found := reply.List(r.Users)
		if !found {
			return nil, fmt.Errorf("members: %w: the reply has no %s", ErrRefused, r.Users)
		}
		known := len(members)
		for _, user := range users {
			if !seen[user] {
				seen[user], members = true, append(members, user)
			}
		}
		offset += len(users)
		switch {
		case p == nil:
			return members, nil
		case len(p.Cursor) > 0: // a page before the last may be short, or empty
			cursor = reply.Get(p.Next)
			if visited[cursor] {
				return members, nil
			}
			visited[cursor] = true
		case len(users) < p.Size || len(members) == known:
			return members, nil
		}
	}
	return nil, fmt.Errorf("members: %w: the list has more than %d", ErrRefused, maxMembers)
}

// page fetches one page of a list. Past the first it waits out a rate limit, since a list that has
// more pages than the limit allows at once would never end if it began again each time.
func (b *Backend) page(ctx context.Context, request *Message, first bool) (*Message, error) {
	giveUp := time.Now().Add(throttlePatience)
	for try := 1; ; try++ {
		reply, err := b.Do(ctx, request)
		if err != nil || first || reply.Status != http.StatusTooManyRequests {
			return reply, err
		}
		pause := max(time.Until(retryAt(reply, nil)), b.cfg.Load().Delivery.Backoff.After(try))
		if pause > time.Until(giveUp) || !store.Sleep(ctx, pause) {
			return reply, nil
		}
	}
}

// pastTheEnd recognises the ways, besides an empty list, in which backends answer for a page after the last: 404 and null.
func pastTheEnd(reply *Message, users config.Selector) bool {
	return reply.Status == http.StatusNotFound || reply.Status/100 == 2 && slices.ContainsFunc(users, func(f config.Field) bool {
		list, _, _ := strings.Cut(f.Name, ".#")
		return f.Source == config.JSON && reply.json(list).Raw == "null"
	})
}

func turn(request *Message, p *config.Paging, page, offset int, cursor string) {
	value := cursor
	if len(p.Page) > 0 {
		value = strconv.Itoa(p.First + page)
	} else if len(p.Offset) > 0 {
		value = strconv.Itoa(offset)
	}
	if value != "" {
		request.Set(slices.Concat(p.Page, p.Offset, p.Cursor)[0], value)
	}
}
