package inbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/time/rate"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
)

const (
	webhookTimeout = 15 * time.Second
	noticeRows     = 20
)

// notice tells of a user's unacknowledged rows.
type notice struct {
	User   string `json:"user"`
	Count  int    `json:"count"`
	Cursor Cursor `json:"cursor"` // of the last row
	Rows   []Row  `json:"rows"`   // the newest few, in order

	since time.Time // when the first row was written
}

func (n *notice) add(row Row) {
	if n.Count == 0 {
		n.since = row.Cursor.Time()
	}
	n.Count, n.Cursor = n.Count+1, row.Cursor
	n.Rows = append(n.Rows[max(len(n.Rows)+1-noticeRows, 0):], row)
}

// webhook posts notices in the form of https://www.standardwebhooks.com.
type webhook struct {
	client   *http.Client
	t        *telemetry.Telemetry
	complain rate.Sometimes
}

func newWebhook(t *telemetry.Telemetry) *webhook {
	return &webhook{t: t, complain: rate.Sometimes{Interval: time.Minute}, client: &http.Client{
		Timeout:       webhookTimeout,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: pushConcurrency, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// send makes one try. With an error, pause is how long the webhook asked to be left alone.
func (w *webhook) send(ctx context.Context, cfg *config.Push, n notice) (pause time.Duration, err error) {
	if pause, err = w.post(ctx, cfg, n); err == nil {
		w.t.Pushes.Inc("sent")
		return 0, nil
	}
	if named, ok := errors.AsType[*url.Error](err); ok {
		err = named.Err // the URL may hold a token
	}
	if ctx.Err() == nil {
		w.t.Pushes.Inc("failed")
		w.complain.Do(func() { w.t.Log.Warn("the push webhook failed, and will be tried again", "error", err) })
	}
	return pause, err
}

func (w *webhook) post(ctx context.Context, cfg *config.Push, n notice) (time.Duration, error) {
	request, err := n.request(ctx, cfg)
	if err != nil {
		return 0, err
	}
	reply, err := w.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, 4096) // to keep the connection
	if reply.StatusCode/100 == 2 {
		return 0, nil
	}
	pause, _ := time.ParseDuration(reply.Header.Get("Retry-After") + "s")
	return pause, fmt.Errorf("it answered %d", reply.StatusCode)
}

func (n *notice) request(ctx context.Context, cfg *config.Push) (*http.Request, error) {
	body, err := json.Marshal(map[string]any{"type": "inbox.unacknowledged", "timestamp": n.Cursor.Time(), "data": n})
	if err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhook(cfg.Secret)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(store.Join(n.User, n.Cursor.String()))
	id, now := fmt.Sprintf("msg_%x", sum[:16]), time.Now()
	signature, err := signer.Sign(id, now, body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, cfg.URL.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, store.Itoa(now.Unix()))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, nil
}
