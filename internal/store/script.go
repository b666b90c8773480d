package store

import (
	"context"
	"crypto/sha1" //nolint:gosec // Valkey names scripts by SHA-1
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// Reply is Valkey's answer to a command.
type Reply = valkey.ValkeyMessage

//go:embed clock.lua
var clockLua string

// Script is a Lua script. Every key that it uses must be declared, and in one shard.
type Script struct{ source, sha string }

// NewScript puts clock.lua and the libraries after the first line of source, which must be a #!lua line:
// with one, Valkey refuses a script before it starts, not in the middle.
func NewScript(source string, libraries ...string) *Script {
	shebang, body, _ := strings.Cut(source, "\n")
	source = shebang + "\n" + clockLua + strings.Join(libraries, "") + body
	sum := sha1.Sum([]byte(source)) //nolint:gosec // as above
	return &Script{source, hex.EncodeToString(sum[:])}
}

// LoadScript is NewScript for files named lua/NAME.lua. It panics if one is missing.
func LoadScript(files fs.FS, name string, libraries ...string) *Script {
	read := func(name string) string {
		source, err := fs.ReadFile(files, "lua/"+name+".lua")
		if err != nil {
			panic(err)
		}
		return string(source)
	}
	sources := make([]string, len(libraries))
	for i, library := range libraries {
		sources[i] = read(library)
	}
	return NewScript(read(name), sources...)
}

// Put sets KEYS[1] to ARGV[1] for ARGV[2] milliseconds, even on a server that is full.
var Put = NewScript("#!lua flags=allow-oom\nreturn redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])")

// command calls the script by its hash or, for a server that does not know it yet, in full.
func (s *Script) command(b valkey.Builder, full bool, keys, args []string) valkey.Completed {
	if full {
		return b.Eval().Script(s.source).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build()
	}
	return b.Evalsha().Sha1(s.sha).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build()
}

// Eval runs a script that reads, or that writes what a failover may lose. See Commit for the rest.
func (s *Store) Eval(ctx context.Context, script *Script, keys []string, args ...string) (Reply, error) {
	return s.do(ctx, func(b valkey.Builder, full bool) valkey.Completed { return script.command(b, full, keys, args) })
}

// Do runs one command on one key, on the same terms as Eval. A nil reply is no error.
func (s *Store) Do(ctx context.Context, command, key string, args ...string) (Reply, error) {
	return s.do(ctx, func(b valkey.Builder, _ bool) valkey.Completed {
		return b.Arbitrary(command).Keys(key).Args(args...).Build()
	})
}

func (s *Store) do(ctx context.Context, build func(b valkey.Builder, full bool) valkey.Completed) (Reply, error) {
	client, err := s.connection()
	if err != nil {
		return Reply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return persist(ctx, func(full bool) (Reply, error) { return client.Do(ctx, build(client.B(), full)).ToMessage() })
}

// persist repeats a call for a while if Valkey says that it did not run it, but soon could.
func persist(ctx context.Context, call func(full bool) (Reply, error)) (Reply, error) {
	const tries, pause = 60, 50 * time.Millisecond
	full := false
	for try := 1; ; try++ {
		reply, err := call(full)
		if err == nil || valkey.IsValkeyNil(err) {
			return reply, nil
		}
		refusal, refused := errors.AsType[*valkey.ValkeyError](err)
		if refused && refusal.IsNoScript() && !full {
			full = true
			continue
		}
		if refused {
			switch code, _, _ := strings.Cut(refusal.Error(), " "); code {
			case "OOM":
				return reply, ErrFull
			case "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "READONLY":
				if try < tries && Sleep(ctx, pause) {
					continue
				}
			}
		}
		return reply, fmt.Errorf("valkey: %w", err)
	}
}

// Scan calls visit with each key that matches pattern, perhaps more than once. It walks the whole keyspace.
func (s *Store) Scan(ctx context.Context, pattern string, visit func(key string) error) error {
	client, err := s.connection()
	if err != nil {
		return err
	}
	for _, node := range s.Health().primaries(client) {
		scanner := valkey.NewScanner(func(cursor uint64) (valkey.ScanEntry, error) {
			return node.Do(ctx, node.B().Scan().Cursor(cursor).Match(pattern).Count(1000).Build()).AsScanEntry()
		})
		for key := range scanner.Iter() {
			if err := visit(key); err != nil {
				return err
			}
		}
		if err := scanner.Err(); err != nil {
			return err
		}
	}
	return nil
}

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
