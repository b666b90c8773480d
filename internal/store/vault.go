package store

import (
	"bytes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/renameio/v2"
	"golang.org/x/crypto/chacha20poly1305"

	"github.com/postern/postern/config"
)

// ErrSealed means that none of the secrets opens a value.
var ErrSealed = errors.New("sealed under a secret that is not in `secrets`")

// Vault seals what Valkey must not be able to read, and hashes what it must not be able to guess.
type Vault struct {
	secrets []secret
	// hashKey is random and kept in Valkey, sealed, so that hashes stay the same when secrets rotate.
	hashKey atomic.Pointer[hashKey]
}

type hashKey struct {
	key  []byte
	macs sync.Pool // keying an HMAC costs more than a short hash does
}

// secret seals as id, nonce, ciphertext. XChaCha's nonce is long enough to be random for any number of posts.
type secret struct {
	id   []byte
	aead cipher.AEAD
}

const idSize = 3

func newVault(secrets []string) *Vault {
	v := &Vault{}
	for _, text := range secrets {
		aead, _ := chacha20poly1305.NewX(Derive(text, "sealing")) // the key has the right size
		v.secrets = append(v.secrets, secret{Derive(text, "id")[:idSize], aead})
	}
	return v
}

// Derive returns 32 bytes that depend on a secret and a purpose.
func Derive(secret, purpose string) []byte {
	key, _ := hkdf.Key(sha256.New, []byte(secret), nil, "postern "+purpose, 32) // fails only for a far longer key
	return key
}

// Seal encrypts plain under the first secret. It opens only with the same binding.
func (v *Vault) Seal(plain []byte, binding string) []byte { return v.secrets[0].seal(plain, binding) }

func (s secret) seal(plain []byte, binding string) []byte {
	head := make([]byte, idSize+s.aead.NonceSize(), idSize+s.aead.NonceSize()+len(plain)+s.aead.Overhead())
	copy(head, s.id)
	_, _ = rand.Read(head[idSize:]) // never fails
	return s.aead.Seal(head, head[idSize:], plain, []byte(binding))
}

// Open decrypts what Seal returned.
func (v *Vault) Open(sealed []byte, binding string) ([]byte, error) {
	const head = idSize + chacha20poly1305.NonceSizeX
	if len(sealed) < head {
		return nil, ErrSealed
	}
	s := v.find(sealed[:idSize])
	if s == nil {
		return nil, ErrSealed
	}
	return s.aead.Open(nil, sealed[idSize:head], sealed[head:], []byte(binding))
}

// SealRecord encodes a record and seals it.
func (v *Vault) SealRecord(record any, binding string) []byte { return v.Seal(Encode(record), binding) }

// OpenRecord reads what SealRecord returned.
func (v *Vault) OpenRecord(sealed []byte, binding string, record any) error {
	plain, err := v.Open(sealed, binding)
	if err != nil {
		return err
	}
	return Decode(plain, record)
}

func (v *Vault) find(id []byte) *secret {
	for i, s := range v.secrets {
		if bytes.Equal(s.id, id) {
			return &v.secrets[i]
		}
	}
	return nil
}

// Hash returns a keyed 16-byte hash of the parts. It fails until Valkey has first answered.
func (v *Vault) Hash(parts ...string) (string, error) {
	key := v.hashKey.Load()
	if key == nil {
		return "", errNotConnected
	}
	mac, ok := key.macs.Get().(hash.Hash)
	if !ok {
		mac = hmac.New(sha256.New, key.key)
	}
	defer key.macs.Put(mac)
	mac.Reset()
	joined := Join(parts...)
	mac.Write(joined)
	return string(mac.Sum(joined[:0])[:16]), nil
}

// Join strings parts together so that no other list gives the same bytes.
func Join(parts ...string) []byte {
	size := 0
	for _, part := range parts {
		size += binary.MaxVarintLen32 + len(part)
	}
	joined := make([]byte, 0, size)
	for _, part := range parts {
		joined = append(binary.AppendUvarint(joined, uint64(len(part))), part...)
	}
	return joined
}

// Secrets returns the configured secrets or, with none, the one in data_dir. Only the holder of
// data_dir's lock may ask to have that generated.
func Secrets(cfg *config.Config, generate bool) ([]string, error) {
	if len(cfg.Secrets) > 0 {
		return cfg.Secrets, nil
	}
	path := filepath.Join(string(cfg.DataDir), "secret")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && generate {
		text = []byte(rand.Text() + rand.Text() + "\n")
		err = renameio.WriteFile(path, text, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("the generated secret: %w", err)
	}
	return []string{strings.TrimSpace(string(text))}, nil
}
