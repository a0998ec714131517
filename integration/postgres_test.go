//go:build e2e

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/integration/pgtest"
	"github.com/thalweg-io/thalweg/internal/client"
)

func requireRows(t *testing.T, pg *pgtest.Server, sql string, want ...string) {
	t.Helper()
	if got := pg.Query(sql); !slices.Equal(got, want) {
		t.Fatalf("%s: got %q, want %q", sql, got, want)
	}
}

func awaitMoreRows(t *testing.T, pg *pgtest.Server) {
	t.Helper()
	before := pg.Query("SELECT count(*) FROM numbers")[0]
	await(t, "more rows", func() error {
		time.Sleep(5 * poll)
		return unless(pg.Query("SELECT count(*) FROM numbers")[0] != before, "there are still %s", before)
	})
}

func numbersJob(t *testing.T, pg *pgtest.Server, source string) string {
	return writeJob(t, fmt.Sprintf(`{name: numbers, sources: {in: {type: generate, %s}},
		sinks: {out: {type: postgres, inputs: [in], url: %q, table: numbers, columns: [seq]}}}`, source, pg.URL))
}

func TestAMinuteWithoutPostgresRejectsNothing(t *testing.T) {
	t.Parallel()
	pg, r := pgtest.Start(t), startRig(t, plain(1))
	pg.Query("CREATE TABLE numbers (seq bigint)")
	r.do("submit", numbersJob(t, pg, "rate: 500, count: 30000"))
	awaitMoreRows(t, pg)
	pg.Stop()
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(2 * time.Second) {
		r.awaitState("numbers", "running", "Postgres", pg.Address, "connection refused")
	}
	pg.Restart()
	if status := r.awaitState("numbers", "finished"); status.Rejected != 0 {
		t.Errorf("%d tuples were rejected", status.Rejected)
	}
	requireRows(t, pg, "SELECT count(*), count(DISTINCT seq), max(seq) FROM numbers", "30000|30000|29999")
}

// Some rows are refused, the very last among them, so its reject comes after the end of the input.
func TestPostgresRowsAndRejectsStayExactUnderFaults(t *testing.T) {
	t.Parallel()
	pg, r := pgtest.Start(t), startRig(t, plain(3), "--epoch-interval", "100ms")
	pg.Query("CREATE TABLE numbers (seq bigint CHECK (seq % 500 <> 499))")
	owner := func() *lab.Node {
		tasks := r.awaitState("numbers", "running").Tasks
		return r.Node(tasks[slices.IndexFunc(tasks, func(task client.Task) bool { return task.Vertex == "out" })].Node)
	}
	r.do("submit", numbersJob(t, pg, "rate: 500"))
	awaitMoreRows(t, pg)
	r.do("migrate", "numbers", "out", "--to", r.awake(owner())[0].Name)
	awaitMoreRows(t, pg)
	victim := owner()
	r.kill(victim)
	awaitMoreRows(t, pg)
	r.start(victim)
	frozen := owner()
	thaw := r.freeze(frozen)
	r.awaitStatus("numbers", "to leave the frozen node", func(s client.Status) bool {
		return s.State == "running" && !slices.ContainsFunc(s.Tasks, func(task client.Task) bool { return task.Node == frozen.Name })
	})
	awaitMoreRows(t, pg)
	thaw()
	pg.Restart()
	awaitMoreRows(t, pg)
	r.awaitAlive()
	// An update ends the input, further on than it can have come.
	r.do("submit", numbersJob(t, pg, "count: 100000"))
	if status := r.awaitState("numbers", "finished"); status.Rejected != 200 {
		t.Errorf("%d tuples were rejected", status.Rejected)
	}
	requireRows(t, pg, "SELECT count(*), count(DISTINCT seq), max(seq) FROM numbers", "99800|99800|99998")
}

// Each remedy that a message or the manual gives must get a job going again.
func TestPostgresJobsCanBeMended(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t)
	secrets := secretsDir(t, map[string]string{"password": "outdated"})
	r := startRig(t, plain(1), "--epoch-interval", "100ms", "--secrets-dir", secrets)
	job := func(password string) string {
		return writeJob(t, fmt.Sprintf(`{name: numbers, sources: {in: {type: generate, rate: 100}},
			sinks: {out: {type: postgres, inputs: [in], url: %q, password: %s, table: numbers, columns: [seq]}}}`, pg.URL, password))
	}
	r.do("submit", job("mistyped"))
	r.awaitState("numbers", "running", "password authentication failed")
	r.do("pause", "numbers")
	r.do("submit", job("{secret: password}"))
	r.do("resume", "numbers")
	r.awaitState("numbers", "running", "password authentication failed")
	must(t, os.WriteFile(filepath.Join(secrets, "password"), []byte(pgtest.Password), 0o600))
	r.do("pause", "numbers")
	_ = r.try("resume", "numbers")
	r.awaitState("numbers", "paused", `there is no table "numbers"`)
	pg.Query("CREATE TABLE numbers (seq bigint)")
	r.do("resume", "numbers")
	awaitMoreRows(t, pg)
	requireRows(t, pg, "SELECT count(*) = max(seq) + 1 FROM numbers", "t")
	pg.Query("DELETE FROM thalweg_markers")
	r.awaitState("numbers", "paused", "--drop-state out")
	r.do("submit", job("{secret: password}"), "--drop-state", "out")
	r.do("resume", "numbers")
	awaitMoreRows(t, pg)
}

func TestPostgresFromOneProcess(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t)
	secrets := secretsDir(t, map[string]string{"database": pg.URL})
	binary, err := lab.Binary()
	must(t, err)
	run := func(env []string, args ...string) (string, int) {
		cmd := exec.CommandContext(patient(t), binary, append([]string{"run", "--secrets-dir", secrets}, args...)...)
		cmd.Dir, cmd.Env = "..", append(env, "PATH=")
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) }
		output, _ := cmd.CombinedOutput()
		return string(output), cmd.ProcessState.ExitCode()
	}
	succeed := func(env []string, args ...string) {
		t.Helper()
		if output, status := run(env, args...); status != 0 {
			t.Fatalf("%v: exit status %d\n%s", args, status, output)
		}
	}

	// The example, with the table that its comment gives.
	_, create, _ := strings.Cut(string(readFile(t, "../examples/top-pages.yaml")), "CREATE")
	create, _, _ = strings.Cut(create, ";")
	pg.Query("CREATE" + create)
	succeed(nil, "examples/top-pages.yaml")
	requireRows(t, pg, "SELECT * FROM top_pages ORDER BY rank", "1|/|1", "2|/form|1", "3|/logo.png|1")

	// Each page leads for a while, and is then pushed out, which a table that is keyed by page must see as a deletion.
	var visits strings.Builder
	for page := range 6 {
		visits.WriteString(strings.Repeat(fmt.Sprintf("/p%d,x\n", page), 10_000*(page+1)))
	}
	input := filepath.Join(t.TempDir(), "visits.csv")
	must(t, os.WriteFile(input, []byte("path,user\n"+visits.String()), 0o600))
	pg.Query(`CREATE TABLE leaders (path text PRIMARY KEY, rank int, views int); INSERT INTO leaders VALUES ('/p0', 1, 0);
		CREATE TABLE latest (path text PRIMARY KEY, "user" text)`)
	succeed(nil, writeJob(t, fmt.Sprintf(`{name: leaders, sources: {in: {type: file, path: %q}},
		operators: {counts: {type: aggregate, inputs: [in], key: [path], values: {views: count()}, emit: every},
			best: {type: top, inputs: [counts], n: 2, by: views, key: [path]}},
		sinks: {out: {type: postgres, inputs: [best], url: {secret: database}, table: leaders, key: [path]},
			plain: {type: postgres, inputs: [in], url: {secret: database}, table: latest, key: [path]}}}`, input)))
	requireRows(t, pg, "SELECT * FROM leaders ORDER BY rank", "/p5|1|60000", "/p4|2|50000")
	requireRows(t, pg, `SELECT count(*), min("user") FROM latest`, "6|x")

	// A refusal at the very end counts, with and without epochs.
	pg.Query("CREATE TABLE numbers (seq bigint CHECK (seq <> 9))")
	for _, flags := range [][]string{nil, {"--data-dir", t.TempDir()}} {
		if output, status := run(nil, append(flags, numbersJob(t, pg, "count: 10"))...); status != 3 || !strings.Contains(output, "23514") {
			t.Errorf("%v: exit status %d\n%s", flags, status, output)
		}
	}
	requireRows(t, pg, "SELECT count(*) FROM numbers", "18")
}
