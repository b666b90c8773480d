package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/outbox"
)

// Action is what an operator can do to a post.
type Action string

// The actions. Each is also the path of its call.
const (
	Retry         Action = "retry"
	Discard       Action = "discard"
	MarkDelivered Action = "mark-delivered"
)

const (
	// roomsAtOnce is how many rooms an action works on together.
	roomsAtOnce = 64
	// maxExcuses is how many skipped posts an Outcome names.
	maxExcuses = 100
)

// Selection is the posts that an action is for: those with some ids, or All that a Filter chooses.
// With both ids and a filter, a post is skipped unless it still passes the filter.
type Selection struct {
	IDs []string `json:"ids,omitempty"`
	All bool     `json:"all,omitempty"`
	Filter
	// MayDouble allows the retry of a post that the backend may have stored.
	MayDouble bool `json:"may_double,omitempty"`
	// EventID is the backend's id of the one post that is marked as delivered.
	EventID string `json:"event_id,omitempty"`
	DryRun  bool   `json:"dry_run,omitempty"`
}

// Outcome is what an action did or, in a dry run, would do.
type Outcome struct {
	Done    int      `json:"done"`
	Skipped int      `json:"skipped"`
	Excuses []Excuse `json:"skipped_posts"` // the first few
}

// Excuse says why a post was skipped.
type Excuse struct {
	ID  string `json:"id"`
	Why string `json:"why"`
}

// target is a post that is to be acted on.
type target struct {
	id              string
	accepted, ended store.Millis
}

// job is one call of an action.
type job struct {
	*Admin
	Selection

	c      echo.Context
	action Action
	filter *outbox.Filter
	rooms  map[string][]target

	mu      sync.Mutex
	outcome Outcome
}

func (a *Admin) act(c echo.Context, action Action) (_ Outcome, err error) {
	j := &job{Admin: a, c: c, action: action, rooms: map[string][]target{}, outcome: Outcome{Excuses: []Excuse{}}}
	if j.Selection, err = decode[Selection](c); err != nil {
		return Outcome{}, err
	}
	switch {
	case j.All == (len(j.IDs) > 0):
		return Outcome{}, invalid("give either ids, or all and a list")
	case j.EventID != "" && (action != MarkDelivered || len(j.IDs) != 1):
		return Outcome{}, invalid("event_id is for marking one post as delivered")
	case j.All || j.Filter != Filter{}:
		filter, err := j.parse()
		if err != nil {
			return Outcome{}, err
		}
		j.filter = &filter
	}
	if err := j.gather(c.Request().Context()); err != nil {
		return Outcome{}, err
	}
	if err := j.run(c.Request().Context()); err != nil {
		return Outcome{}, fmt.Errorf("stopped after %d posts: %w", j.outcome.Done, err)
	}
	return j.outcome, nil
}

// gather finds all the posts before any is changed, so that one which fails again is not retried again.
func (j *job) gather(ctx context.Context) error {
	add := func(p *outbox.Post) {
		if err := j.check(p); err != nil || j.DryRun {
			_ = j.count(p.ID, err) // check gives only excuses
			return
		}
		j.rooms[p.Room] = append(j.rooms[p.Room], target{p.ID, p.Accepted, p.Ended})
	}
	if j.All {
		return j.Outbox.Each(ctx, *j.filter, add)
	}
	slices.Sort(j.IDs)
	for _, id := range slices.Compact(j.IDs) {
		if p, err := j.Outbox.Get(ctx, id); err == nil {
			add(p)
		} else if err = j.count(id, err); err != nil {
			return err
		}
	}
	return nil
}

// check is asked when a post is gathered, and again in the very change.
func (j *job) check(p *outbox.Post) error {
	var why string
	switch {
	case j.filter != nil && !j.filter.Matches(p):
		why = fmt.Sprintf("it is no longer on that list: it is %s", p.State)
	case j.action == Retry && p.State.Ended() && p.State != outbox.Delivered && !p.Retriable():
		return outbox.ErrErased
	case !slices.Contains(actionsOn(p), j.action):
		why = fmt.Sprintf("it is %s, and there is no call to %s it", p.State, j.action)
	case j.action == Retry && p.State == outbox.Unknown && !j.MayDouble:
		why = "the backend may have stored it: look in the room, and then mark it as delivered, or retry with may_double (--may-double)"
	default:
		return nil
	}
	return &Error{Status: http.StatusConflict, Detail: why}
}

// run takes each room's posts one at a time, in the order of acceptance: that is how retries join the line,
// and how rows are made. Discards go from the tail, so that none is sent for having become the head.
func (j *job) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(roomsAtOnce)
	for _, targets := range j.rooms {
		group.Go(func() error {
			slices.SortStableFunc(targets, func(a, b target) int {
				return cmp.Or(cmp.Compare(a.accepted, b.accepted), cmp.Compare(a.ended, b.ended))
			})
			if j.action == Discard {
				slices.Reverse(targets)
			}
			for _, t := range targets {
				if err := j.count(t.id, j.apply(ctx, t.id)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (j *job) apply(ctx context.Context, id string) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	p, err := j.Outbox.Persist(ctx, func() (*outbox.Post, error) {
		switch j.action {
		case Retry:
			return j.Outbox.Retry(ctx, id, j.check)
		case Discard:
			return j.Outbox.Discard(ctx, id, j.check)
		default:
			return j.Outbox.MarkDelivered(ctx, id, j.EventID, j.check)
		}
	})
	if p != nil && !excusable(err) {
		j.audit(j.c, string(j.action), err, "id", id, "room", p.Room, "sender", p.Sender, "state", p.State)
	}
	return err
}

// excusable reports whether an error concerns one post alone, which it left as it was.
func excusable(err error) bool {
	return err != nil && (errors.Is(err, outbox.ErrNotFound) || problemOf(err).Status == http.StatusConflict)
}

// count notes what became of a post, and returns an error that is to stop the job.
func (j *job) count(id string, err error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case err == nil:
		j.outcome.Done++
	case !excusable(err):
		return err
	default:
		j.outcome.Skipped++
		if j.outcome.Skipped <= maxExcuses {
			j.outcome.Excuses = append(j.outcome.Excuses, Excuse{id, err.Error()})
		}
	}
	return nil
}
