package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// secretsDir writes each secret as an editor would, with a line end.
func secretsDir(t *testing.T, secrets map[string]string) string {
	dir := t.TempDir()
	for name, value := range secrets {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(value+"\n"), 0o600))
	}
	return dir
}

func unusedAddress(t *testing.T) string {
	port, err := lab.ReservePort()
	must(t, err)
	t.Cleanup(port.Release)
	return fmt.Sprint("127.0.0.1:", port.Number)
}

// bearing sends a request with a token, and returns the answer's status and body.
func bearing(t *testing.T, token, method, url, body string) string {
	request, err := http.NewRequestWithContext(patient(t), method, url, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return fmt.Sprintf("%d %s", answer.StatusCode, text)
}

// holdsText also finds text inside base64, which is how JSON carries bytes.
func holdsText(content []byte, text string) bool {
	for shift := range 3 {
		if bytes.Contains(content, []byte(base64.StdEncoding.EncodeToString([]byte(text[shift:shift+12])))) {
			return true
		}
	}
	return bytes.Contains(content, []byte(text))
}

func filesUnder(t *testing.T, dir string, into map[string][]byte) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			into[path] = readFile(t, path)
		}
		return nil
	}))
}

// One job takes requests and calls a webhook through a move and an update, and others fail in ways that would quote
// their credentials. Secrets must then be nowhere, and literal credentials only where the job itself is stored.
func TestSecretsAreUsedAndNeverShown(t *testing.T) {
	t.Parallel()
	const secret, literal = "hush-7f3a9c51e2", "plain-40b8d6c7f1"
	var delivered sync.Map
	var failing atomic.Bool
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case failing.Load():
			http.Error(w, fmt.Sprint(r.URL, r.Header), http.StatusUnauthorized)
		case bytes.Contains(body, []byte("bad")):
			http.Error(w, fmt.Sprint(r.URL, r.Header), http.StatusBadRequest)
		default:
			delivered.Store(fmt.Sprintf("%s %s %s %s", r.URL.Path, r.Header.Get("X-Secret"), r.Header.Get("X-Literal"), body), true)
		}
	}))
	defer hook.Close()
	listen, nobody := unusedAddress(t), unusedAddress(t)
	dir := secretsDir(t, map[string]string{
		"token": secret, "hook": hook.URL + "/" + secret, "database": "postgres://app:" + secret + "@" + nobody,
		"broken": "postgres://app:%" + secret + "@" + nobody, "path": "/nowhere/" + secret,
	})
	r := startRig(t, plain(2), "--secrets-dir", dir, "--epoch-interval", "50ms", "--log-level", "debug")
	relay := func(keys string) string {
		return writeJob(t, fmt.Sprintf(`{name: relay, sources: {in: {type: http, listen: %q, token: {secret: token} %s}},
			sinks: {out: {type: http, inputs: [in], url: {secret: hook}, body: {v: "{{v}}", key: {secret: token}},
				headers: {X-Secret: {secret: token}, X-Literal: %s}}}}`, listen, keys, literal))
	}
	send := func(v string) {
		await(t, "the source to take "+v, func() error {
			answer := bearing(t, secret, http.MethodPost, "http://"+listen, fmt.Sprintf(`{"v":%q}`, v))
			return unless(strings.HasPrefix(answer, "200"), "it answers %s", answer)
		})
	}
	// The answer follows the commit, which follows the webhook's.
	relayed := func(v string) {
		send(v)
		if _, arrived := delivered.Load(fmt.Sprintf(`/%s %[1]s %s {"v":%q,"key":%[1]q}`, secret, literal, v)); !arrived {
			t.Errorf("%s was answered, and has not reached the webhook with its credentials", v)
		}
	}
	r.do("submit", relay(""))
	relayed("first")
	requireMention(t, bearing(t, "{secret:token}", http.MethodPost, "http://"+listen, "{}"), "401")
	for _, task := range r.status("relay").Tasks {
		if task.Vertex == "in" {
			r.do("migrate", "relay", "in", "--to", r.awake(r.Node(task.Node))[0].Name)
		}
	}
	relayed("moved")
	r.do("submit", relay(", fields: {v: string}"))
	relayed("updated")
	send("bad")
	if rejected := r.awaitStatus("relay", "to reject", func(s client.Status) bool { return s.Rejected > 0 }).Rejected; rejected != 1 {
		t.Errorf("%d tuples were rejected", rejected)
	}
	savepoint := filepath.Join(r.Dir, "saved")
	r.do("savepoint", "relay", "file://"+savepoint)

	failing.Store(true)
	jobs := []string{"relay"}
	for i, c := range []struct{ sink, state, cause string }{
		{"type: http, url: {secret: hook}", "running", "401"},
		{fmt.Sprintf(`type: http, url: "http://user:%s@%s/%[1]s?key=%[1]s"`, literal, nobody), "running", "refused"},
		{"type: postgres, table: t, url: {secret: database}", "running", "refused"},
		{fmt.Sprintf(`type: postgres, table: t, url: "postgres://app:%s@%s"`, literal, nobody), "running", "refused"},
		{"type: postgres, table: t, url: {secret: broken}", "paused", "url: it is not valid"},
		{"type: file, shared: true, path: {secret: path}", "paused", "[redacted]"},
		{"type: tcp, address: {secret: absent}", "paused", "the secret absent is missing"},
	} {
		jobs = append(jobs, fmt.Sprint("j", i))
		r.do("submit", writeJob(t, fmt.Sprintf("{name: j%d, sources: {in: {type: generate, count: 1}}, sinks: {out: {inputs: [in], %s}}}", i, c.sink)))
		r.awaitState(jobs[i+1], c.state, c.cause)
	}

	shown, stored := map[string][]byte{}, map[string][]byte{}
	paths := []string{"/v1/jobs", "/v1/nodes", "/v1/events", "/metrics", "/v1/jobs/relay/rejects"}
	for _, job := range jobs {
		paths = append(paths, "/v1/jobs/"+job)
	}
	for _, path := range paths {
		shown[path] = []byte(bearing(t, r.Token, http.MethodGet, r.contact().API+path, ""))
		requireMention(t, string(shown[path][:3]), "200")
	}
	var err error
	shown["explain"], err = r.Run(patient(t), "explain", "relay")
	must(t, err)
	r.kill(r.Nodes...)
	filesUnder(t, savepoint, shown)
	for _, node := range r.Nodes {
		shown[node.Log] = readFile(t, node.Log)
		filesUnder(t, node.DataDir, stored)
	}
	for place, content := range shown {
		if holdsText(content, secret) || holdsText(content, literal) {
			t.Errorf("%s shows a credential: %.2000s", place, content)
		}
	}
	searchWorks := false
	for path, content := range stored {
		if searchWorks = searchWorks || holdsText(content, literal); holdsText(content, secret) {
			t.Errorf("%s holds a secret", path)
		}
	}
	if !searchWorks || !holdsText(shown[filepath.Join(savepoint, "manifest.json")], `{"secret":"token"}`) {
		t.Error("the search did not find the job in Raft's files and in the savepoint, so it could not have found a secret")
	}
}
