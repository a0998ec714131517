package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/pflag"

	"github.com/thalweg-io/thalweg/agent"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/transport"
)

// expect runs a command line, checks its status and that it printed the words, and returns its stdout.
func expect(t *testing.T, line, stdin string, status int, words string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := Main(strings.Fields(line), strings.NewReader(stdin), &stdout, &stderr)
	if got != status || !strings.Contains(stdout.String()+stderr.String(), words) {
		t.Errorf("thalweg %s: want status %d and %q, got %d:\n%s%s", line, status, words, got, &stdout, &stderr)
	}
	return stdout.String()
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// answerWith points the client commands at a server with one answer for each path.
func answerWith(t *testing.T, answers map[string]any) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, known := answers[r.URL.Path]
		if !known {
			http.NotFound(w, r)
		} else if err := json.NewEncoder(w).Encode(answer); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("THALWEG_ADDR", server.URL)
	t.Setenv("THALWEG_TOKEN", "token")
}

func TestWrongUsageExitsWith2(t *testing.T) {
	answerWith(t, nil)
	for line, words := range map[string]string{
		"stats":                                  "status",
		"status":                                 "NAME is missing",
		"jobs x":                                 "too many",
		"jobs --jsn":                             "unknown flag",
		"migrate j v":                            "--to is missing",
		"token":                                  "--role is missing",
		"agent --data-dir d --epoch-interval 0s": "above zero",
		"migrate j v/x --to n":                   "not a task's index",
		"scale j v 0":                            "from 1 up",
		"token --role root":                      "--role",
		"agent":                                  "--data-dir is missing",
		"agent --memory lots":                    "like 512MiB",
		"agent --data-dir d --label k":           "KEY=VALUE",
		"dev --nodes 2 --domains 3":              "--domains",
	} {
		expect(t, line, "", exitUsage, words)
	}
}

func TestKeygenAndToken(t *testing.T) {
	text := expect(t, "keygen", "", 0, "")
	token := expect(t, "token --role read --ttl 1h --key-file "+writeFile(t, "key", text), "", 0, "")
	key, _ := transport.ParseKey(text)
	if role, err := key.Verify(strings.TrimSpace(token)); err != nil || role != transport.Read {
		t.Fatal(role, err)
	}
}

func TestWaitTellsHowTheJobEnded(t *testing.T) {
	answerWith(t, map[string]any{
		"/v1/jobs/clean":   client.Job{State: client.Finished},
		"/v1/jobs/partial": client.Job{State: client.Finished, Cause: "n4 was not read"},
		"/v1/jobs/dirty":   client.Job{State: client.Finished, Rejected: 2},
		"/v1/jobs/broken":  client.Job{State: client.Failed, Goal: client.Failed, Cause: "no \x1b[2J room"},
		"/v1/jobs/endless": client.Job{State: client.Running, Goal: client.Running},
	})
	expect(t, "wait clean --json", "", 0, `"state":"finished"`)
	expect(t, "wait partial", "", 0, "finished: n4 was not read")
	expect(t, "wait dirty", "", exitRejects, "2 tuples rejected")
	expect(t, "wait broken", "", exitFailed, `no \x1b[2J room`)
	expect(t, "wait endless --timeout 10ms", "", exitFailed, "has not finished")
}

func TestMovesReportTheirOutcome(t *testing.T) {
	answerWith(t, map[string]any{
		"/v1/jobs/j":                      client.Status{},
		"/v1/jobs/j/vertices/v/migrate":   client.Ticket{ID: 1},
		"/v1/jobs/j/vertices/v/scale":     client.Ticket{ID: 2},
		"/v1/jobs/j/vertices/v/rebalance": client.Ticket{},
		"/v1/nodes/n/drain":               client.Drain{Drained: true, Stuck: []string{"j: v is pinned"}},
		"/v1/events": []client.Event{
			{Kind: "moved", Subject: 1, Bytes: 2048, DurationMS: 30, PauseMS: 1.5},
			{Kind: "move-undone", Subject: 2, Text: "undone, because n failed"},
		},
	})
	expect(t, "migrate j v/1 --to n", "", 0, "2.0 KiB in 30ms, with a pause of 1.5ms")
	expect(t, "scale j v 3", "", exitFailed, "because n failed")
	expect(t, "rebalance j v", "", 0, "no shard worth moving")
	expect(t, "drain n", "", exitFailed, "v is pinned")
}

func TestTablesAreAlignedAndEscaped(t *testing.T) {
	answerWith(t, map[string]any{"/v1/jobs/j/rejects": []client.Reject{
		{ID: "1", Vertex: "in", Origin: "f:3", Cause: "a\tb", Raw: "é\"\n\x1b]0;\u202e\u009b"},
	}})
	expect(t, "rejects j", "", 0, "ID  VERTEX  ORIGIN  CAUSE  RAW\n"+`1   in      f:3     a\tb   é"\n\x1b]0;\u202e\u009b`+"\n")
	expect(t, "rejects j --json", "", 0, `"raw":"é\"\n\u001b]0;\u202e\u009b"}]`+"\n")
	if got := escape("a\xffb"); got != `a\xffb` {
		t.Error(got)
	}
}

func TestFlagsBeatTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	resolve := func(config string, args ...string) (f agentFlags, err error) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.declare(flags)
		if err := flags.Parse(append(args, "--config", writeFile(t, "agent.yaml", config))); err != nil {
			t.Fatal(err)
		}
		err = f.resolve(flags, io.Discard)
		return f, err
	}
	t.Setenv("THALWEG_KEY_FILE", writeFile(t, "key", transport.GenerateKey().String()))
	t.Setenv("THALWEG_DATA_DIR", "env")
	t.Setenv("THALWEG_DOMAIN", "env")
	f, err := resolve("name: 007\ndata-dir: file\ndomain: file\njoin: [a:1, b:1]\nlabel: {rack: 1.10}\n"+
		"memory: 2GiB\nno-vote: true\n", "--domain", "flag")
	if err != nil || f.Name != "007" || f.DataDir != "env" || f.Domain != "flag" || f.Labels["rack"] != "1.10" ||
		f.MemoryLimit != 2<<30 || !f.NoVote || f.Expect != 0 || !slices.Equal(f.Join, []string{"a:1", "b:1"}) {
		t.Errorf("%+v, %v", f, err)
	}
	if f, err := resolve("# nothing\n"); err != nil || f.Expect != 1 {
		t.Error(f.Expect, err)
	}
	if _, err := resolve("name: n\ndatadir: d\n"); err == nil || !strings.Contains(err.Error(), ":2: datadir") ||
		!strings.Contains(err.Error(), "data-dir") {
		t.Error(err)
	}
}

func TestDevDomains(t *testing.T) {
	file := writeFile(t, "rtt.csv", "src,dst,avg_ms\neast,west,60\n")
	for want, d := range map[string]*devCluster{
		"default": {size: 3}, "d1 d2": {size: 3, domains: "2"}, "d1 d2 d3": {size: 3, rtt: "40ms"},
		"x y": {size: 3, domains: "x,y"}, "east west": {size: 4, rtt: file},
	} {
		if names, err := d.domainNames(); strings.Join(names, " ") != want {
			t.Error(want, names, err)
		}
	}
	if kept := withoutClusterSettings([]string{"THALWEG_JOIN=x", "THALWEG_CORES=1", "A=b"}); len(kept) != 2 {
		t.Error(kept)
	}
}

const echoJob = `name: echo
sources:
  in: {type: stdin, format: json}
sinks:
  out: {type: stdout, inputs: [in]}
`

func TestRun(t *testing.T) {
	path := writeFile(t, "job.yaml", echoJob)
	expect(t, "run "+path, `{"a":1}`+"\n", 0, `{"a":1}`)
	if out := expect(t, "run "+path, `{"a":1}`+"\n{oops\x1b\n", exitRejects, `{oops\x1b`); out != `{"a":1}`+"\n" {
		t.Errorf("stdout is %q", out)
	}
	var stderr strings.Builder
	if status := Main([]string{"run", path}, strings.NewReader("{}\n"), closedPipe{}, &stderr); status != 0 || stderr.Len() > 0 {
		t.Error(status, stderr.String())
	}
}

func TestRunWarnsOfWhatItWouldLoseOrMiswrite(t *testing.T) {
	dir := t.TempDir()
	expect(t, "run --data-dir "+dir+"/state "+writeFile(t, "job.yaml", echoJob), "", 0, "stdin cannot be read again")
	toFile := strings.Replace(echoJob, "type: stdout", "type: file, path: "+dir+"/totals.csv", 1)
	expect(t, "run "+writeFile(t, "job.yaml", toFile), "", 0, "set format: csv")
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestOnlyAFiniteJobFailsByInterruption(t *testing.T) {
	if err := verdict(agent.RunResult{Interrupted: true}, nil, ""); err != nil {
		t.Error(err)
	}
	for dir, words := range map[string]string{"": "read so far", "d": "resume"} {
		err := verdict(agent.RunResult{Interrupted: true, Finite: true}, nil, dir)
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Error(err)
		}
	}
}

func TestValidateAndGraph(t *testing.T) {
	answerWith(t, nil)
	sound := writeFile(t, "job.yaml", echoJob)
	expect(t, "validate "+sound, "", 0, "echo is valid")
	expect(t, "graph "+sound, "", 0, "out")
	broken := writeFile(t, "job.yaml", strings.Replace(echoJob, "format", "fromat", 1))
	for _, command := range []string{"validate", "graph", "run", "submit"} {
		expect(t, command+" "+broken, "", exitUsage, "job.yaml:3")
	}
}
