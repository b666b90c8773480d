package outbox

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/store"
)

var (
	lineScript = store.LoadScript(lua, "line")
	listScript = store.LoadScript(lua, "list")
)

const (
	// pageEffort is about the most records that List reads for one page, however few of them pass the filter.
	pageEffort = 4000
	// readAtOnce is how many records are read together.
	readAtOnce = 256
)

// ErrCursor is the error for a cursor that List did not give for this filter.
var ErrCursor = errors.New("not a cursor of this list")

// Filter chooses posts from one list. Its other fields, if set, narrow that.
//
// Posts in line and stuck posts come longest waiting first, one room's line in the order in which it will be
// sent, and posts that have ended newest first.
type Filter struct {
	List         Trouble
	Room, Sender string
	Reason       Reason
}

// Matches reports whether the filter chooses a post.
func (f Filter) Matches(p *Post) bool {
	return (f.List == InLine && p.inLine || f.List != InLine && f.List == p.Trouble()) &&
		cmp.Or(f.Room, p.Room) == p.Room && cmp.Or(f.Sender, p.Sender) == p.Sender && cmp.Or(f.Reason, p.Reason) == p.Reason
}

// entry is a post's place in a list.
type entry struct{ id, cursor string }

// List returns up to limit posts that follow a cursor, or "" for the first. It also returns the cursor of the
// next page, or "" at the end. A page may be short, even empty, and yet not the last.
func (o *Outbox) List(ctx context.Context, f Filter, after string, limit int) (page []*Post, next string, err error) {
	for read := 0; read < pageEffort; {
		entries, more, err := o.entries(ctx, f, after)
		if err != nil {
			return nil, "", err
		}
		for some := range slices.Chunk(entries, readAtOnce) {
			posts, err := o.loadAll(ctx, some)
			if err != nil {
				return nil, "", err
			}
			for i, p := range posts {
				if p != nil && f.Matches(p) {
					if len(page) == limit {
						return page, after, nil
					}
					page = append(page, p)
				}
				after = some[i].cursor
			}
		}
		read += len(entries)
		if !more {
			return page, "", nil
		}
	}
	return page, after, nil
}

// Each visits every post that a filter chooses, in the list's order.
func (o *Outbox) Each(ctx context.Context, f Filter, visit func(*Post)) error {
	for after := ""; ; {
		page, next, err := o.List(ctx, f, after, -1)
		for _, p := range page {
			visit(p)
		}
		after = next
		if err != nil || next == "" {
			return err
		}
	}
}

// loadAll returns nil for a post that has been forgotten.
func (o *Outbox) loadAll(ctx context.Context, entries []entry) ([]*Post, error) {
	posts := make([]*Post, len(entries))
	var group errgroup.Group
	for i, e := range entries {
		group.Go(func() (err error) {
			if posts[i], err = o.load(ctx, e.id, false); errors.Is(err, ErrNotFound) {
				return nil
			}
			return err
		})
	}
	return posts, group.Wait()
}

// entries returns the next stretch of the index that serves a filter.
func (o *Outbox) entries(ctx context.Context, f Filter, after string) (entries []entry, more bool, err error) {
	if f.List == InLine && f.Room != "" {
		return o.lineEntries(ctx, f.Room, after, 1000)
	}
	return o.rankedEntries(ctx, f, after)
}

var (
	lineCursor   = regexp.MustCompile(`^(\d{1,15}-\d{1,15})?$`)
	rankedCursor = regexp.MustCompile(`^(?:(\d{1,15})\.([\w-]+))?$`)
)

func (o *Outbox) lineEntries(ctx context.Context, room, after string, count int) (entries []entry, more bool, err error) {
	if !lineCursor.MatchString(after) {
		return nil, false, ErrCursor
	}
	shard := store.ShardOf(room)
	reply, err := o.store.Eval(ctx, lineScript, []string{shard.Key(keyState), shard.Key(postLine.stream + room)}, room, cmp.Or(after, "0-0"), store.Itoa(count))
	if err != nil {
		return nil, false, err
	}
	for pair := range slices.Chunk(store.Strings(reply), 2) {
		entries = append(entries, entry{pair[0], pair[1]})
	}
	return entries, len(entries) == count, nil
}

// rankedEntries merges the shards' sorted sets, as far as it has read them all.
func (o *Outbox) rankedEntries(ctx context.Context, f Filter, after string) (entries []entry, more bool, err error) {
	// A rank is a score, negated in a list that runs backwards.
	type ranked struct {
		rank int64
		id   string // "" where the reading of a shard stopped
	}
	key, sign, from, to := keyTroubles, int64(1), f.List.score(0), (f.List + 1).score(-1)
	if f.List == InLine {
		key = keyAges
	} else if f.List != TroubleStuck {
		sign, from, to = -1, to, from
	}
	cursor := rankedCursor.FindStringSubmatch(after)
	if cursor == nil || after != "" && store.Atoi(cursor[1])/TroubleStuck.score(0) != int64(f.List) {
		return nil, false, ErrCursor
	}
	if after != "" {
		from = store.Atoi(cursor[1])
	}
	all, err := eachShardOf(f.Room, func(shard store.Shard) (found []ranked, err error) {
		answer, err := o.store.Eval(ctx, listScript, []string{shard.Key(key)}, store.Itoa(from), store.Itoa(to), "64")
		reply := store.Strings(answer)
		for pair := range slices.Chunk(reply[1:], 2) {
			if r := (ranked{sign * store.Atoi(pair[1]), pair[0]}); r.rank > sign*from || r.id > cursor[2] {
				found = append(found, r)
			}
		}
		if reply[0] != "" {
			found = append(found, ranked{rank: sign*store.Atoi(reply[0]) + 1})
		}
		return found, err
	})
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.rank, b.rank), strings.Compare(a.id, b.id)) })
	for _, r := range all {
		if r.id == "" {
			return entries, true, err
		}
		entries = append(entries, entry{r.id, store.Itoa(sign*r.rank) + "." + r.id})
	}
	return entries, false, err
}
