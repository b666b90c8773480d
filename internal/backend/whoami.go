package backend

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/postern/postern/config"
)

// Who is the backend's answer to the identity request.
type Who struct {
	User, Device string
	// Rejection is set if there is no User: the backend's own refusal, or an empty Message if it made none worth relaying.
	Rejection *Message
}

// Whoami asks the backend who a caller is. Anything short of a clear yes or no is an error,
// since a client that is wrongly told no logs out.
func (b *Backend) Whoami(ctx context.Context, caller *Message) (Who, error) {
	identity := &b.cfg.Load().Identity
	reply, err := b.Ask(ctx, identity.Request, nil, caller)
	if err != nil {
		return Who{}, err
	}
	switch ok := reply.Status/100 == 2; {
	case ok && reply.Get(identity.User) != "":
		return Who{User: reply.Get(identity.User), Device: reply.Get(identity.Device)}, nil
	case reply.Status == http.StatusUnauthorized || reply.Status == http.StatusForbidden:
		return Who{Rejection: reply}, nil
	case ok && reply.LooksLikeJSON(), toLoginPage(reply, caller, identity.Credentials): // as in {"ok":false}
		return Who{Rejection: &Message{}}, nil
	}
	return Who{}, fmt.Errorf("the identity request got status %d and no %s", reply.Status, identity.User)
}

// toLoginPage reports whether a reply is how a site says "not signed in" to a caller who has only cookies.
// Any other redirect may as well lead to a maintenance page, or to https.
func toLoginPage(reply, caller *Message, credentials config.Selector) bool {
	return (reply.Status == http.StatusFound || reply.Status == http.StatusSeeOther) &&
		!slices.ContainsFunc(credentials, func(f config.Field) bool { return !IsCookie(f) && len(caller.Values(f)) > 0 })
}

// IsCookie reports whether a credential is one that browsers send by themselves.
func IsCookie(f config.Field) bool {
	return f.Source == config.Cookie || f == config.Field{Source: config.Header, Name: "Cookie"}
}
