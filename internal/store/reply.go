package store

import (
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"
)

// Reply is Valkey's answer to a command.
type Reply = valkey.ValkeyMessage

// Strings flattens a reply that is a string, a number or a list of those. Nil becomes "".
func Strings(reply Reply) []string {
	items, err := reply.ToArray()
	if err != nil {
		items = []Reply{reply}
	}
	all := make([]string, len(items))
	for i := range items {
		if items[i].IsInt64() {
			all[i] = Itoa(Int(items[i]))
		} else if items[i].IsString() {
			all[i], _ = items[i].ToString()
		}
	}
	return all
}

// Int reads a reply that is a whole number. Nil is zero.
func Int(reply Reply) int64 {
	n, _ := reply.AsInt64()
	return n
}

// Atoi reads a whole number that Valkey sent as text. "" is zero.
func Atoi(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// Itoa writes a whole number as an argument.
func Itoa[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// Ms writes a duration as an argument, in milliseconds, rounded up.
func Ms(d time.Duration) string { return Itoa((max(d, 0) + time.Millisecond - 1).Milliseconds()) }
