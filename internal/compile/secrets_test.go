package compile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
)

func jobWithKeys(t *testing.T, operator, sink string) *job.Job {
	t.Helper()
	file, err := job.Parse([]byte(`{name: j, sources: {in: {type: generate}}, operators: {op: {inputs: [in], `+operator+`}},
		sinks: {out: {inputs: [op], `+sink+`}}}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	return file.Job
}

const passAll = "type: filter, where: 'true'"

func TestWhereASecretMayStand(t *testing.T) {
	for _, c := range []struct{ operator, sink, want string }{
		{passAll, "type: tcp, address: {secret: to}", ""},
		{"type: map, set: {secret: seq}", "type: http, url: {secret: a.b}, headers: {secret: x}", ""},
		{"type: map, set: {leak: {secret: key}}", "type: discard", "set.leak: it shapes the job"},
		{passAll, "type: tcp, address: {secret: ../cluster.key}", "not the name of a secret"},
		{passAll, "type: tcp, address: {secret: [a]}", "not the name of a secret"},
	} {
		_, err := Compile(jobWithKeys(t, c.operator, c.sink), connector.Anywhere)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s, %s: got %v, want %q", c.operator, c.sink, err, c.want)
		}
	}
}

func TestASecretIsReadWhenATaskOpens(t *testing.T) {
	graph, err := Compile(jobWithKeys(t, passAll, "type: tcp, address: {secret: to}"), connector.Anywhere)
	if err != nil {
		t.Fatal(err)
	}
	out, dir := graph.Vertices[2], t.TempDir()
	for _, c := range []struct{ dir, content, want string }{
		{"", "", "without --secrets-dir"}, {t.TempDir(), "", "the secret to is missing"}, {dir, "\n", "is empty"},
		{dir, "private", "address: it is not valid"}, {dir, "\uFEFFprivate.invalid:1\r\n", ""},
	} {
		if err := os.WriteFile(filepath.Join(dir, "to"), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := out.Sink.Open(connector.SinkEnv{Host: connector.Host{Secrets: connector.Secrets(c.dir)}})
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "private")) {
			t.Errorf("%q: got %v, want %q", c.content, err, c.want)
		}
	}
	if got := out.Conceal("dial private.invalid:1: refused"); got != "dial [redacted]: refused" || strings.Contains(out.Signature, "private") {
		t.Errorf("a message reads %q, and the signature %q", got, out.Signature)
	}
}

func TestEachLineOfASecretIsHidden(t *testing.T) {
	c := confidant{&credentials{}, func(string) (string, error) { return "first line\r\n  second line", nil }}
	if _, err := c.Secret("key"); err != nil || c.conceal("it said second line") != "it said [redacted]" {
		t.Errorf("got %q and %v", c.conceal("it said second line"), err)
	}
}

func TestARedactedJobHasNoCredentials(t *testing.T) {
	for sink, kept := range map[string]string{
		`type: postgres, table: t, url: "postgres://app:private@db.invalid/d"`:                "@db.invalid/d",
		`type: postgres, table: t, url: "postgres://db.invalid/d?user=a&password=private"`:    "db.invalid/d?",
		`type: postgres, table: t, url: "postgres://app:a/b?c@private@db.invalid/d"`:          `"table":"t"`,
		`type: postgres, table: t, url: {secret: database}, password: private`:                `{"secret":"database"}`,
		`type: http, url: "https://hook.invalid/private", headers: {secret: private}`:         `"headers":{"secret":`,
		`type: http, url: {secret: u}, headers: {A: Bearer private, B: 7734101}, method: PUT`: `"method":"PUT"`,
		`type: unknown, anything: private`:                                                    `"anything"`,
	} {
		j := jobWithKeys(t, passAll, sink)
		before := string(j.Encode())
		shown := string(Redacted(j).Encode())
		if strings.Contains(shown, "private") || strings.Contains(shown, "7734101") || !strings.Contains(shown, kept) || string(j.Encode()) != before {
			t.Errorf("%s is shown as %s", sink, shown)
		}
	}
}
