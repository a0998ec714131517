//go:build e2e

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// buildOutside builds testdata/agent as a user would, in a module that finds this one by a replace directive.
func buildOutside(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("..")
	must(t, err)
	dir, name := t.TempDir(), strings.TrimSuffix(module, "/")
	_, requirements, _ := strings.Cut(string(readFile(t, "../go.mod")), "\n")
	for file, text := range map[string][]byte{
		"go.mod":  fmt.Appendf(nil, "module example.com/mine\n%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, name, root),
		"go.sum":  readFile(t, "../go.sum"),
		"main.go": readFile(t, "testdata/agent/main.go"),
	} {
		must(t, os.WriteFile(filepath.Join(dir, file), text, 0o600))
	}
	// This also fills the module cache.
	_, err = lab.Binary()
	must(t, err)
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", "mine", ".")
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join(dir, "mine")
}

// stock runs the stock binary.
func stock(t *testing.T, env []string, args ...string) (lines []string, stderr string, err error) {
	t.Helper()
	binary, err := lab.Binary()
	must(t, err)
	var problems strings.Builder
	cmd := exec.CommandContext(patient(t), binary, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &problems
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &problems)
	}
	return strings.Fields(string(out)), problems.String(), err
}

const tallyJob = `
name: tally
sources:
  numbers: {type: generate, rate: 500}
operators:
  keyed: {type: map, inputs: [numbers], set: {k: seq %% 7}}
  tally: {inputs: [keyed], key: [k], parallelism: 1, %s}
sinks:
  out: {type: file, inputs: [tally], path: %q, shared: true}
`

// requireTalliesSurvive moves and kills a vertex that counts and sums each key's numbers, and checks every row.
func requireTalliesSurvive(t *testing.T, r *rig, path string) {
	rows := func() []string {
		text := readFile(t, path)
		return strings.Fields(string(text[:bytes.LastIndexByte(text, '\n')+1]))
	}
	awaitMore := func() {
		t.Helper()
		before := len(rows())
		await(t, "more output", func() error { return unless(len(rows()) > before+600, "there are %d rows", len(rows())) })
	}
	host := func() *lab.Node {
		running := r.awaitStatus("tally", "to run", func(s client.Status) bool { return s.State == "running" && s.Move == nil })
		return r.Node(hosts(running, "tally")[0])
	}
	awaitMore()
	r.do("migrate", "tally", "tally", "--to", r.awake(host())[0].Name)
	awaitMore()
	r.kill(host())
	awaitMore()
	awaitMore()
	var last [7]struct{ Seq, N, Sum int }
	for _, row := range decodeLines[struct{ Seq, N, Sum int }](t, rows()) {
		before := &last[row.Seq%7]
		if row.Seq != row.Seq%7+7*before.N || row.N != before.N+1 || row.Sum != before.Sum+row.Seq {
			t.Fatalf("%+v follows %+v", row, *before)
		}
		*before = row
	}
}

func TestCustomOperatorOfAnotherModuleSurvivesAMoveAndAKill(t *testing.T) {
	r := newRig(t, lab.Config{Nodes: plain(3), Binary: buildOutside(t)})
	r.start(r.Nodes...)
	env, path := []string{"THALWEG_ADDR=" + r.Nodes[0].API, "THALWEG_TOKEN=" + r.Token}, filepath.Join(r.Dir, "out.jsonl")
	await(t, "the nodes' abilities", func() error {
		nodes := r.awaitNodes("any", func(map[string]client.Node) bool { return true })
		return unless(len(nodes["n1"].Abilities) > 0, "the nodes are %+v", nodes)
	})
	for keys, mention := range map[string]string{"type: tully": `no operator of type "tully"`, "type: tally, by: 2": `unknown key "by"`} {
		_, _, err := stock(t, env, "submit", writeJob(t, fmt.Sprintf(tallyJob, keys, path)))
		requireExit(t, err, 2, mention)
	}
	_, _, err := stock(t, env, "submit", writeJob(t, fmt.Sprintf(tallyJob, "type: exec, command: cat", path)))
	requireExit(t, err, 1, "--allow-exec", "n1, n2, n3")

	_, _, err = stock(t, env, "submit", writeJob(t, fmt.Sprintf(tallyJob, "type: tally", path)))
	must(t, err)
	requireTalliesSurvive(t, r, path)
}

func TestUserCodeGetsItsSecretsAndItsRejectsAreReplayed(t *testing.T) {
	t.Parallel()
	const token = "private-token"
	secrets := t.TempDir()
	must(t, os.WriteFile(filepath.Join(secrets, "token"), []byte(token), 0o600))
	r := newRig(t, lab.Config{Nodes: []lab.NodeConfig{{Flags: []string{"--allow-exec", "--secrets-dir", secrets}}}, Binary: buildOutside(t)})
	r.start(r.Nodes...)
	path := filepath.Join(r.Dir, "out.jsonl")
	text := fmt.Sprintf(`
name: picky
sources:
  in: {type: file, path: %q, follow: true, shared: true}
operators:
  bolt: {inputs: [in], outputs: [seq, n, sum], state: false, env: {REFUSE: 1, TOKEN: {secret: token}}, %s}
  own: {type: picky, inputs: [bolt], refuse: 2, token: {secret: token}}
sinks:
  out: {type: file, inputs: [own], path: %q, shared: true}
`, r.writeInput("in.jsonl", `{"seq":1}`+"\n"+`{"seq":2}`+"\n"+`{"seq":3}`+"\n"), pystorm(t, "Picky"), path)
	r.do("submit", writeJob(t, text))
	r.awaitRejected("picky", 2)
	var kept []client.Reject
	r.decode(&kept, "rejects", "picky")
	if shown := fmt.Sprint(kept); strings.Count(shown, "refused with [redacted]") != 2 || strings.Contains(shown, token) {
		t.Errorf("the rejects are %s", shown)
	}
	r.do("submit", writeJob(t, strings.NewReplacer("REFUSE: 1", "REFUSE: 0", "refuse: 2", "refuse: 0").Replace(text)))
	r.sweep("picky", "--replay", sweepResult{Rejects: 2})
	r.do("stop", "picky")
	want := []string{`{"seq":1,"n":13,"sum":13}`, `{"seq":2,"n":13,"sum":13}`, `{"seq":3,"n":13,"sum":13}`}
	if got := slices.Sorted(slices.Values(strings.Fields(string(readFile(t, path))))); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if log := string(readFile(t, r.Nodes[0].Log)); strings.Contains(log, token) || !strings.Contains(log, "the token is [redacted]") {
		t.Errorf("the log reads\n%s", log)
	}
}

func TestExecStateSurvivesAMoveAndAKill(t *testing.T) {
	t.Parallel()
	script, err := filepath.Abs("testdata/exec/tally.py")
	must(t, err)
	r := startRig(t, plain(3), "--allow-exec")
	path := filepath.Join(r.Dir, "out.jsonl")
	keys := fmt.Sprintf("type: exec, command: [python3, tally.py], files: [%q], fields: [seq], outputs: [seq, n, sum], state: true", script)
	r.do("submit", writeJob(t, fmt.Sprintf(tallyJob, keys, path)))
	requireTalliesSurvive(t, r, path)
}

// pystorm returns the keys that run one of the components of testdata/exec.
func pystorm(t *testing.T, component string) string {
	t.Helper()
	python := os.Getenv("THALWEG_PYSTORM")
	if python == "" {
		t.Fatal("THALWEG_PYSTORM must name a Python that has pystorm 3.1.4, as .ci/run makes one")
	}
	script, err := filepath.Abs("testdata/exec/components.py")
	must(t, err)
	return fmt.Sprintf("type: exec, command: [%q, components.py, %s], files: [%q]", python, component, script)
}

func TestPystormBolts(t *testing.T) {
	t.Parallel()
	input := filepath.Join(t.TempDir(), "in.txt")
	half := strings.Repeat("to be or not to be\n", 200)
	must(t, os.WriteFile(input, []byte(half+"half poison\nvenom or\n"+half), 0o600))
	job := writeJob(t, fmt.Sprintf(`
name: words
sources:
  book: {type: file, path: %q}
operators:
  words: {inputs: [book], outputs: [word], state: false, %s}
  batches: {inputs: [words], outputs: [word, n], key: [word], %s}
  counts: {type: aggregate, inputs: [batches], key: [word], values: {n: sum(n)}, emit: final}
sinks:
  out: {type: stdout, inputs: [counts]}
`, input, pystorm(t, "Split"), pystorm(t, "Count")))
	_, warnings, err := stock(t, nil, "validate", job)
	if must(t, err); strings.Count(warnings, "lost in a crash") != 1 {
		t.Errorf("validate says %q", warnings)
	}
	for _, flags := range [][]string{nil, {"--data-dir", t.TempDir()}} {
		lines, _, err := stock(t, nil, append([]string{"run", job}, flags...)...)
		requireExit(t, err, 3, "cannot digest poison", "in.txt:201", "cannot count venom")
		want := []string{`{"word":"be","n":800}`, `{"word":"not","n":400}`, `{"word":"or","n":401}`, `{"word":"to","n":800}`}
		if slices.Sort(lines); !slices.Equal(lines, want) {
			t.Errorf("with %q, got %q", flags, lines)
		}
	}
}

func TestPystormSpoutIsAckedOnceItsTuplesCommit(t *testing.T) {
	t.Parallel()
	job := writeJob(t, fmt.Sprintf(`
name: numbers
sources:
  numbers: {outputs: [n], conf: {count: 1000}, finite: true, %s}
operators:
  total: {type: aggregate, inputs: [numbers], values: {n: count(), sum: sum(n)}, emit: final}
sinks:
  out: {type: stdout, inputs: [total]}
`, pystorm(t, "Numbers")))
	for _, flags := range [][]string{nil, {"--data-dir", t.TempDir()}} {
		lines, stderr, err := stock(t, nil, append([]string{"run", job}, flags...)...)
		if must(t, err); !slices.Equal(lines, []string{`{"n":1000,"sum":499500}`}) || strings.Contains(stderr, "unknown tuple") {
			t.Errorf("with %q, got %q and %s", flags, lines, stderr)
		}
	}
}

func TestSubprocessOutlivesAMoveOfItsNeighbourButNotItsAgent(t *testing.T) {
	t.Parallel()
	r := startRig(t, []lab.NodeConfig{{}, {Flags: []string{"--allow-exec"}}, {}})
	path := filepath.Join(r.Dir, "out.jsonl")
	r.do("submit", writeJob(t, fmt.Sprintf(`
name: double
sources:
  numbers: {type: generate, rate: 200}
operators:
  double: {inputs: [numbers], outputs: [n, pid], parallelism: 1, %s}
sinks:
  out: {type: file, inputs: [double], path: %q, shared: true}
`, pystorm(t, "Double"), path)))
	grown := func() {
		before := len(readFile(t, path))
		await(t, "more output", func() error { return unless(len(readFile(t, path)) > before+5000, "it has stopped") })
	}
	grown()
	requireExit(t, r.try("migrate", "double", "double", "--to", "n1"), 1, "--allow-exec")
	r.do("migrate", "double", "out", "--to", r.awake(r.Node(hosts(r.status("double"), "out")[0]))[0].Name)
	grown()
	r.kill(r.Node("n2"))
	text := readFile(t, path)
	rows := decodeLines[struct{ N, PID int }](t, strings.Fields(string(text[:bytes.LastIndexByte(text, '\n')])))
	for i, row := range rows {
		if row.N != 2*i || row.PID != rows[0].PID {
			t.Fatalf("row %d is %+v, and the first %+v", i, row, rows[0])
		}
	}
	await(t, "the subprocess to end", func() error {
		// A process that nobody has waited for yet has no command line.
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", rows[0].PID))
		if len(command) > 0 {
			return errors.New("it runs")
		}
		return nil
	})
	r.awaitState("double", "waiting", "--allow-exec")
}

func TestTheFraudExamples(t *testing.T) {
	want := []string{
		`{"card":"3400","country":"SG","earlier_country":"DE","amount":1299.99,"seconds_apart":1500}`,
		`{"card":"4111","country":"BR","earlier_country":"FR","amount":940.5,"seconds_apart":300}`,
	}
	if got := example(t, "run", "fraud/python.yaml"); !slices.Equal(got, want) {
		t.Errorf("Python gave %q", got)
	}
	cmd := exec.CommandContext(t.Context(), "go", "run", "./examples/fraud", "run", "examples/fraud/go.yaml")
	cmd.Dir, cmd.Env = "..", append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.Output()
	if got := slices.Sorted(slices.Values(strings.Fields(string(out)))); err != nil || !slices.Equal(got, want) {
		t.Errorf("Go gave %q, %v", got, err)
	}
}
