package proxy

import (
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/internal/backend"
	"github.com/postern/postern/internal/store"
)

const (
	ticketLife = 30 * time.Second
	// ticketKey is where redeem leaves a ticket's credentials in the echo.Context.
	ticketKey = "ticket"
)

// keyOfTicket names where a ticket's credentials wait, sealed.
func (p *Proxy) keyOfTicket(ticket string) (string, error) {
	hash, err := p.Store.Hash("ticket", ticket)
	return store.ShardOf(hash).Key("ticket:" + hex.EncodeToString([]byte(hash))), err
}

// credentialsOf keeps only what it takes to identify a request's sender again.
func (p *Proxy) credentialsOf(request *backend.Message) *backend.Message {
	cfg := &p.Config.Load().Identity
	return backend.Caller(request, slices.Concat(cfg.Credentials, cfg.Asserted()))
}

func (p *Proxy) ticket(c *call) error {
	ticket := rand.Text()
	key, err := p.keyOfTicket(ticket)
	if err == nil {
		_, err = p.Store.Eval(c.ctx, store.Put, []string{key}, store.Arg(p.Store.SealRecord(p.credentialsOf(c.request), key)), store.Ms(ticketLife))
	}
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, map[string]any{"ticket": ticket, "heartbeat_ms": p.Presence.Heartbeat().Milliseconds()})
}

// redeem uses up the request's ticket, if it has one, and has the call made under that ticket's credentials.
func (p *Proxy) redeem(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		ticket := c.QueryParam("ticket")
		if ticket == "" {
			return next(c)
		}
		key, err := p.keyOfTicket(ticket)
		if err != nil {
			return err
		}
		reply, err := p.Store.Do(c.Request().Context(), "GETDEL", key)
		if err != nil {
			return err
		}
		var request backend.Message
		if p.Store.OpenRecord([]byte(store.Strings(reply)[0]), key, &request) != nil {
			return &Problem{Status: http.StatusUnauthorized, Code: "bad_ticket", Detail: "this ticket is unknown, used or too old: ask for another"}
		}
		c.Set(ticketKey, &request)
		return next(c)
	}
}
