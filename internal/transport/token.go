package transport

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Role is what a token may do.
type Role string

// The roles. Admin may do everything that Read may.
const (
	Admin Role = "admin"
	Read  Role = "read"
)

// ParseRole checks a role's name.
func ParseRole(name string) (Role, error) {
	if role := Role(name); role == Admin || role == Read {
		return role, nil
	}
	return "", fmt.Errorf("unknown role %q: use admin or read", name)
}

// Allows reports whether r may do what needs the given role.
func (r Role) Allows(needed Role) bool { return r == Admin || (r == Read && needed == Read) }

// The reasons for which Verify refuses a token.
var (
	ErrTokenMalformed = errors.New("not an API token, or one cut short; make one with `thalweg token`")
	ErrTokenForeign   = errors.New("the token was not made with this cluster's key; make one with `thalweg token`")
	ErrTokenRevoked   = errors.New("the token's key has been removed; make one with `thalweg token` from the key in use")
	ErrTokenExpired   = errors.New("the token has expired; make a new one with `thalweg token`")
)

// A token is tht1_ROLE_BODY. The body is the expiry (Unix milliseconds, 0 for never), the pin of the API's
// certificate, and an HMAC of the role and those two.
const (
	tokenVersion = "tht1"
	expirySize   = 8
	claimsSize   = expirySize + sha256.Size
)

type token struct {
	role      Role
	claims    []byte
	signature []byte
}

func (t token) expiry() int64 { return int64(binary.BigEndian.Uint64(t.claims)) }
func (t token) pin() []byte   { return t.claims[expirySize:] }

func parseToken(text string) (token, error) {
	parts := strings.SplitN(strings.TrimSpace(text), "_", 3)
	if len(parts) != 3 || parts[0] != tokenVersion {
		return token{}, ErrTokenMalformed
	}
	role, err := ParseRole(parts[1])
	if err != nil {
		return token{}, ErrTokenMalformed
	}
	body, err := keyEncoding.DecodeString(parts[2])
	if err != nil || len(body) != claimsSize+sha256.Size {
		return token{}, ErrTokenMalformed
	}
	return token{role: role, claims: body[:claimsSize], signature: body[claimsSize:]}, nil
}

// Token returns an API token. With a ttl of 0 it never expires.
func (k Key) Token(role Role, ttl time.Duration) string {
	var expiry int64
	if ttl != 0 {
		expiry = time.Now().Add(ttl).UnixMilli()
	}
	claims := append(binary.BigEndian.AppendUint64(nil, uint64(expiry)), k.apiPin()...)
	return tokenVersion + "_" + string(role) + "_" + keyEncoding.EncodeToString(append(claims, k.sign(role, claims)...))
}

// Verify returns the role of a token that this key made and that has not expired.
func (k Key) Verify(text string) (Role, error) {
	t, err := parseToken(text)
	switch {
	case err != nil:
		return "", err
	case !hmac.Equal(t.signature, k.sign(t.role, t.claims)):
		return "", ErrTokenForeign
	case t.expiry() != 0 && time.Now().UnixMilli() >= t.expiry():
		return "", ErrTokenExpired
	}
	return t.role, nil
}

func (k Key) sign(role Role, claims []byte) []byte {
	mac := hmac.New(sha256.New, k.derive("token"))
	mac.Write(claims)
	mac.Write([]byte(role))
	return mac.Sum(nil)
}
