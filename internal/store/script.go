package store

import (
	"crypto/sha1" //nolint:gosec // Valkey names scripts by SHA-1
	_ "embed"
	"encoding/binary"
	"encoding/hex"
	"io/fs"
	"strings"

	"github.com/valkey-io/valkey-go"
)

//go:embed frame.lua
var frameLua string

// Script is a Lua script. Every key that it uses must be declared, and in one shard.
type Script struct{ source, sha string }

// NewScript puts a script and its libraries in frame.lua. The first line of source must be a #!lua line:
// with one, Valkey refuses a script before it starts, not in the middle.
func NewScript(source string, libraries ...string) *Script {
	shebang, body, _ := strings.Cut(source, "\n")
	source = shebang + "\n" + strings.NewReplacer("--[[libraries]]", strings.Join(libraries, ""), "--[[script]]", body).Replace(frameLua)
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

// call is one use of a script, with at most 7,999 keys and as many arguments: Lua can unpack no more.
type call struct {
	keys, args []string
	reply      Reply
	err        error
}

// size is about how many bytes the call adds to a command.
func (c *call) size() (bytes int) {
	const framing = len("$10\r\n\r\n")
	for _, list := range [][]string{c.keys, c.args} {
		for _, s := range list {
			bytes += len(s) + framing
		}
	}
	return bytes
}

// run is calls of one script that go to Valkey as one command.
type run struct {
	script *Script
	full   bool // send its source, for a server that does not know it by its hash yet
	calls  []*call
}

func (s *Script) once(full bool, keys, args []string) run {
	return run{s, full, []*call{{keys: keys, args: args}}}
}

func (r run) command(b valkey.Builder) valkey.Completed {
	verb, script := "EVALSHA", r.script.sha
	if r.full {
		verb, script = "EVAL", r.script.source
	}
	keys, counts := 0, make([]byte, 0, 8*len(r.calls))
	for _, c := range r.calls {
		keys += len(c.keys)
		counts = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(counts, uint32(len(c.keys))), uint32(len(c.args)))
	}
	command := b.Arbitrary(verb).Args(script, Itoa(keys))
	for _, c := range r.calls {
		command = command.Keys(c.keys...)
	}
	command = command.Args(Arg(counts))
	for _, c := range r.calls {
		command = command.Args(c.args...)
	}
	return command.Build()
}

// answer gives each call its part of the command's result. A nil reply is no error.
func (r run) answer(result valkey.ValkeyResult) {
	replies, err := result.ToArray()
	for i, c := range r.calls {
		if c.reply, c.err = (Reply{}), err; err == nil {
			c.reply, c.err = replies[i], replies[i].Error()
		}
		if valkey.IsValkeyNil(c.err) {
			c.err = nil
		}
	}
}

// only is answer for a run of one call.
func (r run) only(result valkey.ValkeyResult) (Reply, error) {
	r.answer(result)
	return r.calls[0].reply, r.calls[0].err
}
