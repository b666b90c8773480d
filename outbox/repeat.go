package outbox

import (
	"context"
	"slices"
	"strings"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
)

// join brings a repeat's credentials and patience to the post that its key has in line.
// If that one has failed and blocks its room, it is tried again where it stands.
func (o *Outbox) join(ctx context.Context, known, repeat *Post, s *Submission) (*Post, error) {
	if !known.inLine || known.State == Unknown {
		return known, nil
	}
	renew := string(known.Credentials) != string(repeat.Credentials) && (known.Unverified || !repeat.Unverified)
	watch := s.Wait > 0 && len(known.Watchers) < maxWatchers && !slices.Contains(known.Watchers, o.store.Replica)
	if !renew && !watch && known.Linger == 0 && known.State == Queued {
		return known, nil
	}
	return o.update(ctx, known.ID, renew, func(p *Post) error {
		if !p.inLine || p.State == Unknown {
			return errChanged
		}
		if p.State == Failed {
			o.policy(s.Route).again(p)
			p.Linger = repeat.Linger
		} else if p.Linger != 0 { // once any caller has been told that it is queued, it stays so
			p.Linger = repeat.Linger
		}
		if watch {
			p.Watchers = append(slices.Clip(p.Watchers), o.store.Replica)
		}
		if renew && (p.Unverified || !repeat.Unverified) {
			o.refresh(p, s.Request, o.renewable(s.Route), s.Route)
			p.Unverified = repeat.Unverified
		}
		return nil
	})
}

// refresh gives a post's request the values that another request has in some fields. The content stays.
func (o *Outbox) refresh(p *Post, from *backend.Message, fields config.Selector, route *config.Route) {
	stored, err := o.openRequest(p)
	if err != nil {
		return
	}
	request := stored.Clone()
	request.CopyFields(from, fields)
	if len(request.Body) > p.Size+int(o.cfg.Load().Limits.Headers) { // no credential is that long, and its sender is not charged for it
		return
	}
	p.request, p.Credentials, p.Rejected = o.store.SealRecord(request, requestBinding(p.ID)), o.hashCredentials(request, route), false
}

// renewable returns the fields that a repeat may bring anew.
func (o *Outbox) renewable(route *config.Route) config.Selector {
	return slices.Concat(o.cfg.Load().Identity.Credentials, route.CSRF)
}

func (o *Outbox) hashCredentials(request *backend.Message, route *config.Route) []byte {
	var values []string
	for _, f := range o.renewable(route) {
		values = append(values, strings.Join(request.Values(f), "\n"))
	}
	hash, _ := o.store.Hash(values...) // the caller has hashed or loaded something already
	return []byte(hash[:min(len(hash), 8)])
}
