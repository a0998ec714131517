package transport

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// KeyPrefix starts every key. The digit is the version of the format.
const KeyPrefix = "thk1_"

const (
	keySize = 32
	idSize  = 8
	// keyFileLimit stops a wrong path, such as a device or a data file, from being read whole.
	keyFileLimit = 4096
)

var keyEncoding = base64.RawURLEncoding.Strict()

// Key is the secret of a cluster. Every other key is derived from it, each for a single purpose.
type Key struct{ secret [keySize]byte }

// GenerateKey returns a new random key.
func GenerateKey() Key {
	var key Key
	_, _ = rand.Read(key.secret[:]) // never fails
	return key
}

// ParseKey reads the form that String gives, ignoring white space around it. After a byte order mark it may be
// UTF-16, which is how PowerShell saves a command's output.
func ParseKey(text string) (Key, error) {
	text, _, _ = transform.String(unicode.BOMOverride(transform.Nop), text) // what cannot be decoded is no key
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), KeyPrefix)
	if !ok {
		return Key{}, errors.New("not a cluster key: a key starts with " + KeyPrefix + "; make one with `thalweg keygen`")
	}
	secret, err := keyEncoding.DecodeString(encoded)
	if err != nil || len(secret) != keySize {
		return Key{}, errors.New("the cluster key is damaged or cut short; copy it again")
	}
	return Key{secret: [keySize]byte(secret)}, nil
}

// ReadKeyFile reads the key in a file.
func ReadKeyFile(path string) (Key, error) {
	file, err := os.Open(path)
	if err != nil {
		return Key{}, fmt.Errorf("read the cluster key: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, keyFileLimit))
	if err != nil {
		return Key{}, fmt.Errorf("read the cluster key: %w", err)
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return Key{}, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// String returns the secret itself, as a key file holds it.
func (k Key) String() string { return KeyPrefix + keyEncoding.EncodeToString(k.secret[:]) }

// LogValue keeps the key out of logs.
func (k Key) LogValue() slog.Value { return slog.StringValue("(cluster key)") }

// ID names the key, and reveals nothing of it. It is the start of the pin in the key's tokens.
func (k Key) ID() string { return hex.EncodeToString(k.apiPin()[:idSize]) }

// ParseKeyID checks that text has the form of an ID.
func ParseKeyID(text string) (id string, ok bool) {
	decoded, err := hex.DecodeString(text)
	return hex.EncodeToString(decoded), err == nil && len(decoded) == idSize
}

// packetCipher is AES-256-GCM, whose constructors fail only for a key of another length.
func (k Key) packetCipher() cipher.AEAD {
	block, _ := aes.NewCipher(k.derive("gossip"))
	sealer, _ := cipher.NewGCMWithRandomNonce(block)
	return sealer
}

func (k Key) derive(purpose string) []byte {
	derived, err := hkdf.Key(sha256.New, k.secret[:], nil, "thalweg 1 "+purpose, keySize)
	if err != nil {
		panic(err) // only for a length that HKDF cannot give
	}
	return derived
}
