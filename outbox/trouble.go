package outbox

import "github.com/postern/postern/internal/store"

// Trouble is a kind of post that the operator should see.
type Trouble int

// The kinds.
const (
	InLine         Trouble = iota // no trouble; in a Filter, all the posts in line
	TroubleStuck                  // holds up its room: it has had setbacks, or ended badly and blocks
	TroubleFailed                 // has left the line
	TroubleUnknown                // likewise
	TroubleFanout                 // was delivered, but made no rows
	troubleKinds
)

// score ranks a post in its shard's troubles: by kind, and then by time.
func (t Trouble) score(at store.Millis) int64 { return int64(t)*1e13 + int64(at) }

// trouble returns the post's score in troubles, or zero.
func (p *Post) trouble() int64 {
	switch {
	case p.Blocks(), p.State == Queued && p.Setbacks > 0:
		return TroubleStuck.score(p.Queued)
	case len(p.Unlisted) > 0:
		return TroubleFanout.score(p.Ended)
	case p.State == Failed && !p.Dismissed:
		return TroubleFailed.score(p.Ended)
	case p.State == Unknown && !p.Dismissed:
		return TroubleUnknown.score(p.Ended)
	}
	return 0
}

// Trouble returns the kind of trouble that the post is in, or zero.
func (p *Post) Trouble() Trouble { return Trouble(p.trouble() / TroubleStuck.score(0)) }
