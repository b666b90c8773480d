// Package outbox keeps each room's posts in line, and sees each one to its end.
//
// # States
//
//	            ┌──────────── postpone ────────────┐
//	            ▼                                  │
//	accept ─▶ queued ──── claim (and mark) ───▶ sending ── finish ─▶ delivered
//	            │ ▲                                │                     ▲
//	            │ └── retry ── failed, unknown ◀───┘ finish              │
//	            └─── remove ─────▲       └──── a late lookup, or the operator
//
// Each arrow is one Lua script, and returns only once its write is on disk. A post is unsure from its first
// attempt that the backend may have stored. After that it cannot end as failed, and it is sent again only
// if that is safe or the operator chose it. policy.go holds those rules, and touches nothing.
//
// # Who may write
//
// Valkey holds all the state, and replicas are equal. A room that has posts is in a schedule, under the time
// at which it next needs a replica: now, after a backoff, or when its holder's lease ends. A claim takes the
// lease under a new token, and in the same write marks the head post as being sent. Only that token can
// finish or postpone it, and the holder stops sending a second before the lease ends by its own count.
//
// Everyone else (a repeat, a withdrawal, expiry, the operator) goes through update, which cannot remove a
// marked post. Every write names the revision of the record that it was based on; a writer that loses reads
// the record again, and decides again.
//
// A post in an idle room costs two writes: accept also claims, and finish also claims the next head.
// Until it has to wait, or another post waits for it, it is solo and the room has no stream (lua/post.lua).
//
// # Crashes
//
//	before accept is on disk    The sender had no reply, and repeats.
//	after accept, not marked    The room is due. Any replica claims it, and nothing is in doubt.
//	marked                      The next claim finds the old mark, and the post is unsure. If the backend does
//	                            not deduplicate, the lease is long enough for the attempt to time out first.
//	frozen, then thawed         Its token is gone, so it writes nothing, and its lease is over, so it sends nothing.
//	Valkey's answer is lost     The holder asks again under the same token. It has not sent, so nothing is in doubt.
//	after finish                The same write queued the fan-out, on a second line with its own lease.
//	in mid fan-out              The events are offered again, and package inbox writes each row once.
package outbox
