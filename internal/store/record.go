package store

import (
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/valkey-io/valkey-go"
)

// Millis is a moment as it is stored: milliseconds since 1970. Zero means none.
type Millis int64

// At converts a time.
func At(t time.Time) Millis { return Millis(t.UnixMilli()) }

// Now returns the present by this machine's clock.
func Now() Millis { return At(time.Now()) }

// Time converts m, to UTC.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)).UTC() }

// Add returns the moment d later.
func (m Millis) Add(d time.Duration) Millis { return m + Millis(d.Milliseconds()) }

// Sub returns the time from earlier to m.
func (m Millis) Sub(earlier Millis) time.Duration { return time.Duration(m-earlier) * time.Millisecond }

// Records are CBOR, with numbered fields. Strings may hold any bytes, as HTTP headers may.
var decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1 << 26}.DecMode()

// Encode returns a record's stored form.
func Encode(record any) []byte {
	data, err := cbor.Marshal(record)
	if err != nil {
		panic(err) // the type is not one that can be stored
	}
	return data
}

// Decode reads what Encode wrote.
func Decode(data []byte, record any) error { return decoder.Unmarshal(data, record) }

// DecodeFirst reads the first of several records, and returns the rest.
func DecodeFirst(data []byte, record any) (rest []byte, err error) {
	return decoder.UnmarshalFirst(data, record)
}

// Arg passes bytes as an argument without copying them. They must not change afterwards.
func Arg(data []byte) string { return valkey.BinaryString(data) }
