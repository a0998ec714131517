//go:build e2e

package integration

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/thalweg-io/thalweg/integration/pgtest"
	"github.com/thalweg-io/thalweg/internal/client"
)

func TestSinksAfterTheirDestinationIsMended(t *testing.T) {
	t.Parallel()
	pg, dir := pgtest.Start(t), t.TempDir()
	r := startRig(t, plain(1), "--epoch-interval", "100ms", "--allow-path", dir)
	r.run("replay", func(t *testing.T, r *rig) { testReplayIntoSinks(t, r, pg) })
	r.run("update", func(t *testing.T, r *rig) { testUpdateOfASinkThatWaits(t, r, pg) })
	r.run("savepoint", func(t *testing.T, r *rig) { testJobsFromOneSavepoint(t, r, pg, "file://"+dir) })
}

func testReplayIntoSinks(t *testing.T, r *rig, pg *pgtest.Server) {
	var mu sync.Mutex
	var mended bool
	var taken []string
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		body, _ := io.ReadAll(in.Body)
		mu.Lock()
		defer mu.Unlock()
		if in.URL.Path == "/2" && !mended {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			taken = append(taken, string(body))
		}
	}))
	defer hook.Close()
	tables := []string{"found", "listed", "keyed"}
	for _, table := range tables {
		pg.Query("CREATE TABLE " + table + " (id int PRIMARY KEY CONSTRAINT picky CHECK (id <> 2), v text, tags jsonb)")
	}
	rows := []string{`{"id":1}`, `{"id":2,"v":"a\tb\\","tags":["x",1]}`}
	r.do("submit", writeJob(t, fmt.Sprintf(`name: mended
sources:
  in: {type: file, path: %[1]q, follow: true, shared: true}
sinks:
  found: {type: postgres, inputs: [in], url: %[2]q, table: found}
  listed: {type: postgres, inputs: [in], url: %[2]q, table: listed, columns: [id, v, tags], delivery: at-least-once}
  keyed: {type: postgres, inputs: [in], url: %[2]q, table: keyed, key: [id]}
  hook: {type: http, inputs: [in], url: "%[3]s/{{id}}"}
`, r.writeInput("mended.json", rows[0]+"\n"+rows[1]+"\n"), pg.URL, hook.URL)))
	r.awaitRejected("mended", 4)
	for _, table := range tables {
		pg.Query("ALTER TABLE " + table + " DROP CONSTRAINT picky")
	}
	mu.Lock()
	mended = true
	mu.Unlock()
	r.sweep("mended", "--replay", sweepResult{Rejects: 4})
	r.do("stop", "mended")
	for _, table := range tables {
		requireRows(t, pg, "SELECT * FROM "+table+" ORDER BY id", "1|NULL|NULL", "2|a\tb\\|[\"x\", 1]")
	}
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(taken, rows) {
		t.Errorf("the webhook got %q", taken)
	}
}

func testUpdateOfASinkThatWaits(t *testing.T, r *rig, pg *pgtest.Server) {
	pg.Query("CREATE TABLE numbers (seq bigint)")
	job := func(password string) string {
		return writeJob(t, fmt.Sprintf(`{name: numbers, sources: {in: {type: generate, rate: 100}},
			sinks: {out: {type: postgres, inputs: [in], url: %q, password: %s, table: numbers, columns: [seq]}}}`, pg.URL, password))
	}
	r.do("submit", job("mistyped"))
	r.awaitState("numbers", "running", "password authentication failed")
	requireExit(t, r.try("submit", job(pgtest.Password)), 1, "password authentication failed", "thalweg pause")
	r.do("pause", "numbers")
	r.do("submit", job(pgtest.Password))
	awaitMoreRows(t, pg)
	r.do("stop", "numbers")
	requireRows(t, pg, "SELECT count(*) = max(seq) + 1 FROM numbers", "t")
}

func testJobsFromOneSavepoint(t *testing.T, r *rig, pg *pgtest.Server, url string) {
	pg.Query("CREATE TABLE shared (line text)")
	blue, green := r.writeInput("blue.txt", "a\n"), r.writeInput("green.txt", "")
	job := func(name, sinks string) string {
		return writeJob(t, fmt.Sprintf(`name: %s
sources:
  blue: {type: file, path: %q, format: lines, follow: true, shared: true}
  green: {type: file, path: %q, format: lines, follow: true, shared: true}
sinks:
  out: {type: postgres, url: %q, table: shared, columns: [line], inputs: [%s]}
  rest: {type: discard, inputs: [blue, green]}
`, name, blue, green, pg.URL, sinks))
	}
	appendLine := func(path, line string) {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		_, err = fmt.Fprintln(f, line)
		must(t, errors.Join(err, f.Close()))
	}
	awaitLines := func(want ...string) {
		await(t, "the rows", func() error {
			got := pg.Query("SELECT line FROM shared ORDER BY line")
			return unless(slices.Equal(got, want), "they are %q", got)
		})
	}
	r.do("submit", job("blue", "blue"))
	awaitLines("a")
	r.do("savepoint", "blue", url+"/both")
	r.do("submit", job("green", "green"), "--from", url+"/both")
	r.awaitStatus("green", "to commit, with its sink open", func(s client.Status) bool { return s.Epoch > 0 })
	// The two are of one length, so the marker alone would pass the first off as the second.
	appendLine(blue, "b")
	awaitLines("a", "b")
	appendLine(green, "c")
	r.awaitState("green", "paused", "another job")

	r.do("delete", "green")
	_ = r.try("submit", job("green", "green"), "--from", url+"/both")
	r.awaitState("green", "failed", "--drop-state out")
	r.do("delete", "green")
	r.do("submit", job("green", "green"), "--from", url+"/both", "--drop-state", "out")
	awaitLines("a", "b", "c")
}
