package store

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

// Format is the version of all that Postern keeps in Valkey.
const Format = 1

//go:embed meta.lua
var metaLua string

var metaScript = NewScript(metaLua)

// MetaKey holds the format version, the hashing key sealed under each secret, and when each secret last sealed.
var MetaKey = Shard(0).Key("meta")

// checkData makes sure that this build and these secrets can read what Valkey holds, and gets the hashing key.
func (s *Store) checkData(ctx context.Context) error {
	meta, err := s.offerMeta(ctx, "")
	if err != nil {
		return err
	}
	if len(meta) == 0 { // the first start, or Valkey was emptied; of replicas that race here, one wins
		key := s.hashKey.Load()
		if key == nil {
			key = &hashKey{key: []byte(rand.Text())}
		}
		if meta, err = s.offerMeta(ctx, "new", s.entries(key.key)...); err != nil {
			return err
		}
	}
	key, err := s.checkMeta(meta)
	if err != nil {
		return err
	}
	s.hashKey.Store(&hashKey{key: key})
	_, err = s.offerMeta(ctx, "known", s.entries(key)...)
	return err
}

// checkMeta opens the hashing key. It refuses a newer format, and to go on without a secret that may still seal something.
func (s *Store) checkMeta(meta map[string]string) (key []byte, err error) {
	if format := Atoi(meta["format"]); format > Format {
		return nil, fmt.Errorf("%w: it holds data of format %d, and this Postern reads up to format %d. Run the newer Postern that wrote it",
			ErrUnfit, format, Format)
	}
	for _, secret := range s.secrets {
		if opened, err := s.Open([]byte(meta["key:"+hex.EncodeToString(secret.id)]), "hashing key"); err == nil {
			key = opened
		}
	}
	if key == nil {
		return nil, fmt.Errorf("%w: its data is sealed under another secret. List that one in `secrets` (after the new one, if you are rotating)", ErrUnfit)
	}
	for field, value := range meta {
		id, isUse := strings.CutPrefix(field, "until:")
		until := Millis(Atoi(value)).Time()
		if raw, _ := hex.DecodeString(id); isUse && s.find(raw) == nil && time.Now().Before(until) && s.usable.Load() == nil {
			return nil, fmt.Errorf("%w: posts may be sealed under a secret that is missing from `secrets`. Keep it listed until %s. "+
				"If it is lost, `HDEL %s %s` gives those posts up", ErrUnfit, until.Format(time.RFC3339), MetaKey, field)
		}
	}
	return key, nil
}

// entries returns this replica's part of the meta hash, as fields and values.
func (s *Store) entries(key []byte) []string {
	d := &s.cfg.Delivery
	needed := time.Now().Add(d.ExpireAfter.Duration + d.Remember.Duration + min(verifyEvery, d.Remember.Duration))
	entries := []string{"format", Itoa(Format), "until:" + hex.EncodeToString(s.secrets[0].id), Itoa(At(needed))}
	for _, secret := range s.secrets {
		entries = append(entries, "key:"+hex.EncodeToString(secret.id), string(secret.seal(key, "hashing key")))
	}
	return entries
}

func (s *Store) offerMeta(ctx context.Context, when string, entries ...string) (map[string]string, error) {
	r := metaScript.once(true, []string{MetaKey}, append([]string{when}, entries...))
	reply, err := r.only(s.client.Do(ctx, r.command(s.client.B())))
	if err != nil {
		return nil, err
	}
	return reply.AsStrMap()
}
