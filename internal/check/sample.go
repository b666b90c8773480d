package check

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/backend"
)

// Sample is a request in the words of the command line. Any part may be left out.
// As with curl, a header or the body may be @FILE, which keeps a credential out of the shell's history.
type Sample struct {
	Request string // as in POST /api/rooms/ops/messages
	Headers []string
	Body    string
	Room    string // in place of the request's
}

func (s Sample) message() (*backend.Message, error) {
	var line config.Request
	if err := line.UnmarshalText([]byte(cmp.Or(s.Request, "GET /"))); err != nil {
		return nil, fmt.Errorf("--request: %w", err)
	}
	body, err := textOrFile(s.Body)
	if err != nil {
		return nil, err
	}
	m := &backend.Message{Method: line.Method, Target: line.Target, Header: http.Header{}, Body: []byte(body)}
	for _, given := range s.Headers {
		lines, err := textOrFile(given)
		if err != nil {
			return nil, err
		}
		for header := range strings.Lines(strings.Trim(lines, "\ufeff \r\n")) {
			name, value, ok := strings.Cut(header, ":")
			value = strings.TrimSpace(value)
			if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return nil, errors.New("--header: write it as in 'Authorization: Bearer TOKEN'") // it may be a credential, so it is not repeated
			}
			m.Header.Add(name, value)
		}
	}
	m.Host = m.Header.Get("Host")
	if body != "" && m.Header.Get("Content-Type") == "" && !m.LooksLikeJSON() {
		m.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return m, nil
}

func textOrFile(given string) (string, error) {
	path, isFile := strings.CutPrefix(given, "@")
	if !isFile {
		return given, nil
	}
	text, err := os.ReadFile(path)
	return string(text), err
}
