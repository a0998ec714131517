package transport

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestKeyFileSurvivesEditors(t *testing.T) {
	key := GenerateKey()
	if got, err := ReadKeyFile(writeFile(t, "\ufeff "+key.String()+"\r\n")); err != nil || got != key {
		t.Fatalf("read another key: %v", err)
	}
	wide := "\xff\xfe" + strings.Join(strings.Split(key.String()+"\r\n", ""), "\x00") + "\x00"
	if got, err := ReadKeyFile(writeFile(t, wide)); err != nil || got != key {
		t.Fatalf("read another key from UTF-16: %v", err)
	}
	for _, bad := range []string{"", "secret", key.String()[:30], key.String() + "AAAA", "thk2_" + key.String()[5:]} {
		if _, err := ParseKey(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func TestTokens(t *testing.T) {
	key := GenerateKey()
	read := key.Token(Read, time.Hour)
	for name, c := range map[string]struct {
		token string
		role  Role
		err   error
	}{
		"admin":       {key.Token(Admin, 0), Admin, nil},
		"read":        {read + "\n", Read, nil},
		"expired":     {key.Token(Admin, -time.Second), "", ErrTokenExpired},
		"other key":   {GenerateKey().Token(Admin, 0), "", ErrTokenForeign},
		"role edited": {strings.Replace(read, "_read_", "_admin_", 1), "", ErrTokenForeign},
		"cut short":   {read[:40], "", ErrTokenMalformed},
		"empty":       {"", "", ErrTokenMalformed},
		"the key":     {key.String(), "", ErrTokenMalformed},
	} {
		if role, err := key.Verify(c.token); role != c.role || !errors.Is(err, c.err) {
			t.Errorf("%s: got %q, %v", name, role, err)
		}
	}
	if Read.Allows(Admin) || !Read.Allows(Read) || !Admin.Allows(Read) || Role("").Allows(Read) {
		t.Error("roles allow the wrong things")
	}
}

func TestTokenRecognisesOnlyItsOwnClustersAPI(t *testing.T) {
	key := GenerateKey()
	server := must(tls.Listen("tcp", "127.0.0.1:0", must(key.ServerTLS())))
	defer server.Close()
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_ = conn.(*tls.Conn).Handshake()
			conn.Close()
		}
	}()
	call := func(token string) error {
		raw := must(net.Dial("tcp", server.Addr().String()))
		defer raw.Close()
		return tls.Client(raw, must(ClientTLS(token, "127.0.0.1"))).Handshake()
	}
	if err := call(key.Token(Read, 0)); err != nil {
		t.Error(err)
	}
	if err := call(GenerateKey().Token(Admin, 0)); err == nil {
		t.Error("trusted the API of another cluster")
	}
}
