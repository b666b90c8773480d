package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/postern/postern/inbox"
)

const (
	defaultPage = 100
	maxDevice   = 128
)

// sync serves one page of the caller's inbox.
func (p *Proxy) sync(c *call) error {
	q, wait, expand, err := parseSync(c)
	if err != nil {
		return err
	}
	if expand && p.Config.Load().Inbox.Expand == nil {
		return badRequest("no_expand", "expand needs inbox.expand in Postern's configuration")
	}
	page, err := p.Inbox.Read(c.ctx, q)
	if err == nil && wait > 0 && !news(page) {
		page, err = p.longPoll(c, q, wait)
	}
	if err != nil {
		return err
	}
	if expand {
		p.Inbox.Expand(c.ctx, c.request, page.Rows)
	}
	p.Telemetry.SyncSize.Record(float64(len(page.Rows)))
	trace.SpanFromContext(c.ctx).SetAttributes(attribute.Int("messaging.batch.message_count", len(page.Rows)), attribute.Bool("postern.reset", page.Reset))
	return c.JSON(http.StatusOK, page)
}

func news(page inbox.Page) bool { return len(page.Rows) > 0 || page.Reset || page.More }

func parseSync(c *call) (q inbox.Query, wait time.Duration, expand bool, err error) {
	q = inbox.Query{User: c.User, Device: c.QueryParam("device"), Limit: defaultPage}
	if after := c.QueryParam("after"); after != "" {
		if q.After, err = inbox.ParseCursor(after); err != nil {
			return q, 0, false, badRequest("bad_cursor", "after is "+err.Error())
		}
	}
	if text := c.QueryParam("limit"); text != "" {
		if q.Limit, err = strconv.Atoi(text); err != nil || q.Limit < 1 {
			return q, 0, false, badRequest("bad_limit", fmt.Sprintf("limit must be a whole number from 1; a page has at most %d rows", inbox.MaxPage))
		}
	}
	if text := c.QueryParam("wait"); text != "" {
		seconds, err := strconv.ParseFloat(text, 64)
		if err != nil || !(seconds >= 0) {
			return q, 0, false, badRequest("bad_wait", "wait must be a number of seconds")
		}
		wait = time.Duration(min(seconds, maxWait.Seconds()) * float64(time.Second))
	}
	if text := c.QueryParam("expand"); text != "" {
		if expand, err = strconv.ParseBool(text); err != nil {
			return q, 0, false, badRequest("bad_expand", "expand must be true or false")
		}
	}
	if expand {
		q.Limit = min(q.Limit, inbox.MaxExpanded)
	}
	if q.Device != "" {
		err = checkDevice(q.Device)
	}
	return q, wait, expand, err
}

func checkDevice(device string) error {
	if device == "" || len(device) > maxDevice || !printable(device) {
		return badRequest("bad_device", fmt.Sprintf("device must be printable text of 1 to %d bytes", maxDevice))
	}
	return nil
}

// longPoll waits for rows as a session. It reads after it has joined, and at each heartbeat, so a hint that it misses loses nothing.
func (p *Proxy) longPoll(c *call, q inbox.Query, wait time.Duration) (inbox.Page, error) {
	hinted := make(chan struct{}, 1)
	session, err := p.Presence.Join(c.ctx, c.User, func(string) {
		select {
		case hinted <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return inbox.Page{}, err
	}
	defer session.Leave(c.ctx)
	waiting, cancel := context.WithTimeout(c.ctx, wait)
	defer cancel()
	defer context.AfterFunc(p.draining, cancel)()
	heartbeat := time.NewTicker(p.Presence.Heartbeat())
	defer heartbeat.Stop()
	for {
		page, err := p.Inbox.Read(c.ctx, q)
		if err != nil || waiting.Err() != nil && !news(page) {
			return page, err
		}
		if news(page) { // the caller may have logged out meanwhile
			who, err := p.Identity.Identify(c.ctx, c.request)
			if err == nil && who.Stale {
				err = errStale
			}
			return page, err
		}
		select {
		case <-hinted:
		case <-waiting.Done():
		case <-heartbeat.C:
			_ = session.Renew(c.ctx) // the next read finds out if Valkey is down
		}
	}
}

func (p *Proxy) ack(c *call) error {
	var body struct{ Device, Cursor string }
	if json.Unmarshal(c.request.Body, &body) != nil {
		return badRequest("bad_body", `the body must be JSON of the form {"device": "…", "cursor": "…"}`)
	}
	if err := checkDevice(body.Device); err != nil {
		return err
	}
	cursor, err := inbox.ParseCursor(body.Cursor)
	if err == nil {
		err = p.Inbox.Ack(c.User, body.Device, cursor)
	}
	if err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}
