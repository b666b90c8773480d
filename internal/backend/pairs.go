package backend

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"github.com/postern/postern/config"
)

// pair is one named value of a query, a form or a Cookie header. net/url and net/http drop
// the pairs that they dislike and respell the rest; a post must keep them all as they came.
type pair struct {
	name, value string
	raw         string               // as written, unless it is a part
	header      textproto.MIMEHeader // of a multipart form's part
}

func (m *Message) pairs(source config.Source) []pair {
	switch source { //nolint:exhaustive // the rest have no pairs
	case config.Query:
		_, query, _ := strings.Cut(m.Target, "?")
		return splitPairs(query, "&", unescape)
	case config.Cookie:
		return splitPairs(strings.Join(m.Header["Cookie"], "; "), ";", strings.TrimSpace)
	}
	pairs, _ := m.form()
	return pairs
}

func splitPairs(text, separator string, decode func(string) string) []pair {
	var pairs []pair
	for raw := range strings.SplitSeq(text, separator) {
		if name, value, _ := strings.Cut(raw, "="); raw != "" {
			pairs = append(pairs, pair{name: decode(name), value: decode(value), raw: raw})
		}
	}
	return pairs
}

func unescape(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}

const urlencoded = "application/x-www-form-urlencoded"

// mediaType also returns the boundary, if the body is a multipart form.
func (m *Message) mediaType() (media, boundary string) {
	media, _, _ = strings.Cut(m.Header.Get("Content-Type"), ";")
	media = strings.ToLower(strings.TrimSpace(media))
	if media == "multipart/form-data" {
		_, params, _ := mime.ParseMediaType(m.Header.Get("Content-Type"))
		boundary = params["boundary"]
	}
	return media, boundary
}

func (m *Message) form() ([]pair, error) {
	media, boundary := m.mediaType()
	if media == urlencoded && !m.LooksLikeJSON() {
		return splitPairs(string(m.Body), "&", unescape), nil
	}
	if boundary == "" {
		return nil, nil
	}
	var pairs []pair
	for parts := multipart.NewReader(bytes.NewReader(m.Body), boundary); ; {
		part, err := parts.NextRawPart()
		if err == io.EOF { // a wrapped EOF means that the body was cut short
			return pairs, nil
		}
		if err != nil {
			return nil, err
		}
		var value strings.Builder
		if _, err := io.CopyBuffer(&value, part, make([]byte, 512)); err != nil {
			return nil, err
		}
		pairs = append(pairs, pair{name: part.FormName(), value: value.String(), header: part.Header})
	}
}

func (m *Message) setPairs(f config.Field, values []string) bool {
	pairs := slices.DeleteFunc(m.pairs(f.Source), func(p pair) bool { return p.name == f.Name })
	for _, value := range values {
		raw := url.QueryEscape(f.Name) + "=" + url.QueryEscape(value)
		if f.Source == config.Cookie {
			raw = " " + f.Name + "=" + value
		}
		disposition := mime.FormatMediaType("form-data", map[string]string{"name": f.Name})
		pairs = append(pairs, pair{f.Name, value, raw, textproto.MIMEHeader{"Content-Disposition": {disposition}}})
	}
	raws := make([]string, len(pairs))
	for i, p := range pairs {
		raws[i] = p.raw
	}
	media, boundary := m.mediaType()
	switch {
	case f.Source == config.Query:
		m.Target, _, _ = strings.Cut(m.Target, "?")
		if len(raws) > 0 {
			m.Target += "?" + strings.Join(raws, "&")
		}
	case f.Source == config.Cookie:
		m.Header.Set("Cookie", strings.TrimSpace(strings.Join(raws, ";")))
		if len(raws) == 0 {
			m.Header.Del("Cookie")
		}
	case media == urlencoded && !m.LooksLikeJSON():
		m.Body = []byte(strings.Join(raws, "&"))
	case boundary != "":
		return m.setParts(pairs, boundary) == nil
	default:
		return false
	}
	return true
}

func (m *Message) setParts(pairs []pair, boundary string) error {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	if err := form.SetBoundary(boundary); err != nil {
		return err
	}
	for _, p := range pairs {
		if strings.Contains("\n"+p.value, "\n--"+boundary) {
			return errors.New("a value holds the boundary")
		}
		part, _ := form.CreatePart(p.header) // a Buffer takes every write
		_, _ = io.WriteString(part, p.value)
	}
	_ = form.Close()
	m.Body = body.Bytes()
	return nil
}
