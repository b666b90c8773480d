// Package check tests a configuration against the real Valkey and backend, and shows what Postern
// makes of a sample request. It sends no post and writes nothing, so it may run beside a serving Postern.
package check

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/proxy"
)

// shownMembers is how many of a room's members are named.
const shownMembers = 10

type checker struct {
	out      io.Writer
	cfg      *config.Config
	backend  *backend.Backend
	failures int
}

// Run prints a line for each thing that it tries, and returns an error if any of them failed.
func Run(ctx context.Context, out io.Writer, cfg *config.Config, sample Sample) error {
	request, err := sample.message()
	if err != nil {
		return err
	}
	c, live := &checker{out: out, cfg: cfg}, &config.Live{}
	live.Store(cfg)
	if c.backend, err = backend.New(live, &telemetry.Telemetry{Log: slog.New(slog.DiscardHandler)}); err != nil {
		return err
	}
	defer c.backend.Close()

	c.file()
	c.valkey(ctx)
	c.result("backend", c.backend.Probe(ctx), "%s answers %s", cfg.Upstream.URL, cfg.Upstream.Probe)
	room := sample.Room
	if sample.Request != "" {
		room = cmp.Or(room, c.post(request))
	}
	user := c.user(ctx, request, len(sample.Headers) > 0 || sample.Room != "")
	if room != "" {
		c.members(ctx, request, room, user)
	}
	if cfg.Mode == config.ModeShadow {
		c.shadow(ctx)
	}
	if c.failures > 0 {
		return fmt.Errorf("%d of the checks failed", c.failures)
	}
	return nil
}

// print writes one line. Whatever came from the backend or the sample must be quoted, since this is a terminal.
func (c *checker) print(verdict, subject, format string, args ...any) {
	_, _ = fmt.Fprintf(c.out, "%-4s  %-8s %s\n", verdict, subject, fmt.Sprintf(format, args...))
}

func (c *checker) fail(subject, format string, args ...any) {
	c.failures++
	c.print("FAIL", subject, format, args...)
}

// result fails with err, or else prints the line of a success.
func (c *checker) result(subject string, err error, format string, args ...any) {
	if err != nil {
		c.fail(subject, "%v", err)
		return
	}
	c.print("ok", subject, format, args...)
}

func (c *checker) file() {
	var names []string
	for _, route := range c.cfg.Routes {
		names = append(names, route.Name)
	}
	c.print("ok", "file", "mode %s; routes: %s", c.cfg.Mode, strings.Join(names, ", "))
}

func (c *checker) valkey(ctx context.Context) {
	h := store.Inspect(ctx, c.cfg)
	if h.Version == "" {
		c.result("valkey", h.Err, "Postern will run its own in %s", c.cfg.DataDir)
		return
	}
	c.result("valkey", h.Err, "%s, version %s, durability: %s", h.Topology, h.Version, c.cfg.Valkey.Durability)
}

// post shows what the proxy would make of the sample, and returns its room.
func (c *checker) post(request *backend.Message) string {
	candidates := proxy.Candidates(c.cfg, request.Method, request.Target)
	chosen, isPost := proxy.Choose(candidates, request)
	switch {
	case len(candidates) == 0:
		c.fail("route", "no route's match fits this request, so it would pass through")
		return ""
	case !isPost:
		c.fail("route", "this request fails the `where` of route %s, so it would pass through", candidates[0].Route.Name)
		return ""
	}
	c.print("ok", "route", "%s: %s %s", chosen.Route.Name, request.Method, chosen.Template)
	room, key, problem := proxy.Extract(c.cfg, chosen.Route, request)
	switch {
	case problem != nil:
		c.fail("post", "it would get %d %s: %s", problem.Status, problem.Code, problem.Detail)
		return ""
	case c.cfg.Mode == config.ModeQueue && c.cfg.Rollout.Includes(room):
		c.print("ok", "room", "%q", room)
	default:
		c.print("ok", "room", "%q, which goes direct under this mode and rollout", room)
	}
	if key == "" {
		c.print("note", "key", "none in %s, so each repeat of this request would be a new message", chosen.Route.Key)
	} else {
		c.print("ok", "key", "%q", key)
	}
	return room
}

// user shows who the caller is. With no credentials that is a failure only if the operator meant to give some.
func (c *checker) user(ctx context.Context, request *backend.Message, meant bool) string {
	identity := &c.cfg.Identity
	if !identity.Named() {
		c.print("note", "user", "there is no identity section, so callers are told apart by %s, and have no inbox", identity.Credentials)
		return ""
	}
	who, fields := backend.Who{User: request.Get(identity.User), Device: request.Get(identity.Device)}, identity.User
	if !identity.Trusted {
		fields = identity.Credentials
	}
	var err error
	switch {
	case request.Get(fields) == "" && !meant:
		c.print("skip", "user", "give a real user's %s, as with --header, to see who Postern takes them for", fields)
		return ""
	case request.Get(fields) == "":
		err = fmt.Errorf("the sample has no %s", fields)
	case !identity.Trusted:
		if who, err = c.backend.Whoami(ctx, request); who.Rejection != nil {
			err = fmt.Errorf("%s gave no %s for these credentials", identity.Request, identity.User)
			if status := who.Rejection.Status; status != 0 {
				err = fmt.Errorf("%s refused these credentials with status %d", identity.Request, status)
			}
		}
	}
	if who.Device != "" {
		c.result("user", err, "%q on device %q", who.User, who.Device)
	} else {
		c.result("user", err, "%q", who.User)
	}
	return who.User
}

func (c *checker) members(ctx context.Context, request *backend.Message, room, user string) {
	r := c.cfg.Recipients
	switch {
	case r == nil:
		c.print("note", "members", "there is no recipients section, so posts make no inbox rows")
	case r.Request.IsZero():
		c.print("skip", "members", "they are read from the backend's reply to a post")
	case user == "" && len(r.Headers) == 0:
		c.print("skip", "members", "listing them takes a user")
	default:
		members, err := c.backend.Members(ctx, r, room, request)
		if err == nil && len(members) == 0 {
			err = fmt.Errorf("%s finds nobody in %q", r.Users, room)
		}
		more := ""
		if len(members) > shownMembers {
			more = " and more"
		}
		c.result("members", err, "%d in %q: %q%s", len(members), room, members[:min(len(members), shownMembers)], more)
		if err == nil && user != "" && !slices.Contains(members, user) {
			c.print("note", "members", "%q is not among them. If it should be, identity.user and recipients.users select different kinds of id", user)
		}
	}
}
