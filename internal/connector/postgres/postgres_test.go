package postgres

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// What needs a server is tested in integration/postgres.

func TestNothingComesFromTheAgentsEnvironment(t *testing.T) {
	home := t.TempDir()
	for name, content := range map[string]string{
		".pgpass": "*:*:*:*:ambient\n", ".pg_service.conf": "[ambient]\npassword=ambient\nrole=ambient\n", ".postgresql/root.crt": "ambient",
	} {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("HOME", home)
	for name := range strings.FieldsSeq(`HOST PORT DATABASE USER PASSWORD PASSFILE APPNAME CONNECT_TIMEOUT SSLMODE SSLKEY SSLCERT SSLCERTMODE SSLSNI
		SSLROOTCERT SSLPASSWORD SSLNEGOTIATION TARGETSESSIONATTRS SERVICE TZ OPTIONS MINPROTOCOLVERSION MAXPROTOCOLVERSION CHANNELBINDING REQUIREAUTH`) {
		t.Setenv("PG"+name, "ambient")
	}
	for url, want := range map[string]string{
		"postgres://app@db.invalid": "db.invalid 5432 app  app",
		"postgresql://app:a%27%20host=b%5C@[::1]:6432/my%20db?sslmode=require": `::1 6432 app a' host=b\ my db`,
	} {
		server, err := parseAddress(url, "")
		if err != nil {
			t.Fatal(err)
		}
		c, err := server.config(connector.Files{})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintln(c.Host, c.Port, c.User, c.Password, c.Database); got != want+"\n" || strings.Contains(fmt.Sprintf("%+v", c), "ambient") {
			t.Errorf("%s gives %+v", url, c)
		}
	}
}

func TestFilesAndSocketsMustBeAllowed(t *testing.T) {
	for _, parameter := range []string{"host", "sslrootcert", "sslcert", "sslkey"} {
		server, err := parseAddress("postgres://app@db.invalid?"+parameter+"="+t.TempDir(), "")
		if err == nil {
			_, err = server.config(connector.Files{})
		}
		if !errors.Is(err, connector.ErrNotAllowed) {
			t.Errorf("%s: %v", parameter, err)
		}
	}
}

func TestWrongKeysAreRefusedWithoutShowingThePassword(t *testing.T) {
	const url = "postgres://app:private@db.invalid/d"
	ranked := tuple.Stream{Revised: true, Fields: []string{"rank", deletedField},
		Schema: tuple.Schema{{Name: "rank", Written: true}, {Name: deletedField, Written: true}}}
	key := []string{"rank"}
	for _, c := range []struct {
		keys Sink
		want string
	}{
		{Sink{URL: "host=db.invalid password=private", Key: key}, "not the URL"},
		{Sink{URL: "postgres://app:12/private@db.invalid/d", Key: key}, "percent-encoded"},
		{Sink{URL: "postgres://app:private%@db.invalid/d", Key: key}, "percent-encoded"},
		{Sink{URL: "postgres://app:private@/d", Key: key}, "no defaults"},
		{Sink{URL: "postgres://db.invalid/d", Key: key}, "no defaults"},
		{Sink{URL: url + "?passfile=private", Key: key}, "not supported"},
		{Sink{URL: url, Key: []string{"rang"}}, `did you mean "rank"`},
		{Sink{URL: url}, "set key"},
	} {
		c.keys.Table = "t"
		if _, err := c.keys.Bind(ranked, connector.Use{}); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "private") {
			t.Errorf("%+v: got %v, want %q", c.keys, err, c.want)
		}
	}
}

// The marker may rest at any row, so every way of cutting a piece must give each row once, under its own header.
func TestAPieceCanBeCutAtAnyRow(t *testing.T) {
	var piece []byte
	for _, name := range []string{"a", "b", "c"} {
		piece = append(header{Version: outputVersion, Fields: []string{name}}.appendTo(piece), name+"1\n\n"+name+"2\n"...)
	}
	all, err := readRuns(piece)
	if err != nil {
		t.Fatal(err)
	}
	for reach := range len(piece) + 1 {
		var got []string
		for from := 0; from < len(piece); {
			taken := all.take(from, reach)
			if !taken.isOneRow() && taken.end() > from+reach {
				t.Fatalf("%d bytes from %d end at %d", reach, from, taken.end())
			}
			for _, r := range taken {
				for row := range strings.Lines(string(r.rows)) {
					got = append(got, r.Fields[0]+":"+strings.TrimSpace(row))
				}
			}
			from = taken.end()
		}
		if want := "a:a1 a: a:a2 b:b1 b: b:b2 c:c1 c: c:c2"; strings.Join(got, " ") != want {
			t.Fatalf("by %d bytes, the rows are %q", reach, got)
		}
	}
	if _, err := readRuns(append(header{Version: outputVersion + 1}.appendTo(nil), '\n')); err == nil {
		t.Error("a newer format was read")
	}
}
