// Package operator is the operator's side of the API: a client, and the commands' text for a terminal.
package operator

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/admin"
)

// readTimeout bounds a call that changes nothing. One that does may rightly take minutes.
const readTimeout = 30 * time.Second

// Client calls the operator API of any one replica.
type Client struct {
	URL, Token string
}

// transport follows no redirect and uses no proxy, so the token goes only where it was pointed.
var transport = &http.Transport{DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext, IdleConnTimeout: time.Minute}

// URL returns where a replica on this machine with this configuration has its admin listener.
func URL(cfg *config.Config) string {
	host, port, _ := net.SplitHostPort(string(cfg.Admin.Listen)) // config has checked it
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port)
}

// get makes a call that reads. It leaves out parameters that are "". The API's own errors are *admin.Error.
func get[T any](ctx context.Context, c Client, path string, parameters map[string]string) (T, error) {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return call[T](ctx, c, http.MethodGet, path+"?"+query.Encode(), nil)
}

// post makes a call that may change something.
func post[T any](ctx context.Context, c Client, path string, request any) (reply T, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	return call[T](ctx, c, http.MethodPost, path, bytes.NewReader(body))
}

func call[T any](ctx context.Context, c Client, method, path string, body io.Reader) (reply T, err error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+"/api/"+path, body)
	if err != nil {
		return reply, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return reply, fmt.Errorf("no answer from %s (is Postern running there?): %w", c.URL, err)
	}
	defer response.Body.Close()
	var problem admin.Error
	switch decoder := json.NewDecoder(response.Body); {
	case response.StatusCode == http.StatusOK && decoder.Decode(&reply) == nil:
		return reply, nil
	case response.StatusCode != http.StatusOK && decoder.Decode(&problem) == nil && problem.Detail != "":
		problem.Detail = escape(problem.Detail)
		return reply, &problem
	}
	return reply, fmt.Errorf("%s answered %d, and not as the operator API does: is that Postern's admin.listen?", c.URL, response.StatusCode)
}
