package config

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	str2duration "github.com/xhit/go-str2duration/v2"
)

// Duration is a length of time, as in 250ms, 30s or 7d.
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = str2duration.ParseDuration(strings.ReplaceAll(string(text), " ", ""))
	if err != nil || d.Duration < 0 {
		return fmt.Errorf("%q is not a duration: write a number and a unit, as in 250ms, 30s, 5m, 24h or 7d", text)
	}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Patience is a Duration, or never.
type Patience Duration

// Never is the Patience that does not run out.
const Never = time.Duration(math.MaxInt64)

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Patience) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "never") {
		p.Duration = Never
		return nil
	}
	return (*Duration)(p).UnmarshalText(text)
}

// Backoff is a pause that doubles from Min to Max, as in 1s to 30s.
type Backoff struct{ Min, Max time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler. A single duration is a pause that does not grow.
func (b *Backoff) UnmarshalText(text []byte) error {
	first, last, ok := strings.Cut(string(text), "to")
	if !ok {
		last = first
	}
	var low, high Duration
	if low.UnmarshalText([]byte(first)) != nil || high.UnmarshalText([]byte(last)) != nil ||
		low.Duration == 0 || high.Duration < low.Duration {
		return fmt.Errorf("%q is not a range: write the first pause and the longest, as in 1s to 30s", text)
	}
	*b = Backoff{low.Duration, high.Duration}
	return nil
}

func (b Backoff) String() string { return b.Min.String() + " to " + b.Max.String() }

// After returns the pause after the nth failure, with up to a quarter taken off as jitter.
func (b Backoff) After(n int) time.Duration {
	pause := min(float64(b.Min)*math.Pow(2, float64(max(n, 1)-1)), float64(b.Max))
	return time.Duration(pause * (1 - rand.Float64()/4))
}

// Size is a number of bytes, as in 512, 64KiB or 1MB.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size: write bytes, or a number and a unit, as in 64KiB or 1.5MB", text)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(max(s, 0))) }

// Address is a host and port to listen on.
type Address string

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) error {
	_, port, err := net.SplitHostPort(string(text))
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address: write a host and a port, as in 127.0.0.1:8080, or :8080 for all interfaces", text)
	}
	*a = Address(text)
	return nil
}

// URL is an http or https address.
type URL struct{ *url.URL }

// UnmarshalText implements encoding.TextUnmarshaler. Its error does not repeat the text, which may hold a password.
func (u *URL) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(string(text))
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return errors.New("not a URL: write it as in http://127.0.0.1:9000")
	}
	u.URL = parsed
	return nil
}

// Network is an IP address or a CIDR range.
type Network struct{ netip.Prefix }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Network) UnmarshalText(text []byte) error {
	if addr, err := netip.ParseAddr(string(text)); err == nil {
		n.Prefix = netip.PrefixFrom(addr, addr.BitLen())
	} else if n.Prefix, err = netip.ParsePrefix(string(text)); err != nil {
		return fmt.Errorf("%q is not an IP address or a range such as 10.0.0.0/8", text)
	}
	return nil
}

// Path names a file or folder. A relative one starts at the configuration file's folder.
type Path string
