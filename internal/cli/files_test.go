package cli

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/transport"
)

// saved returns a text as editors save it.
func saved(text string) []string {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	return []string{text, strings.TrimSuffix(text, "\n"), "\ufeff" + windows, wide}
}

// runOver runs a job whose sources are files, each given as its name and its text, and returns all that it printed.
func runOver(t *testing.T, operators, flags string, files ...string) string {
	t.Helper()
	text := "name: j\nsources:\n"
	for i := 0; i < len(files); i += 2 {
		name, keys, _ := strings.Cut(files[i], " ")
		text += fmt.Sprintf("  %s: {type: file, path: %q, %s}\n", name[:1], writeFile(t, name, files[i+1]), keys)
	}
	text += "operators:\n" + operators + "\nsinks:\n  out: {type: stdout, inputs: [last]}\n"
	var stdout, stderr strings.Builder
	Main(append([]string{"run", writeFile(t, "job.yaml", text)}, strings.Fields(flags)...), nil, &stdout, &stderr)
	return stdout.String() + stderr.String()
}

func TestANullOfAJoinsFirstInputStaysNull(t *testing.T) {
	const second, want = `{"k":"a","x":"second","y":"only"}`, `{"x":null,"right_x":"second","y":"only"}` + "\n"
	for _, how := range []string{"", "latest: true"} {
		operators := "  j: {type: join, inputs: [a, b], key: [k], " + how + "}\n" +
			"  last: {type: map, inputs: [j], keep: [x, right_x, y]}"
		for name, first := range map[string]string{
			"a.json": `{"k":"a","x":null}`, "a.csv": "k,x\na,\n", "a.tsv": "k\tx\na\t\"\"\n", "a.csv missing: NA": "k,x\na,NA\n",
			"a.msgpack": "\x82\xa1k\xa1a\xa1x\xc0",
		} {
			if got := runOver(t, operators, "", name, first, "b.json", second); got != want {
				t.Errorf("with %q, %s gave %s", how, name, got)
			}
		}
	}
	chain := "  p: {type: parse, inputs: [a], field: text, format: json}\n  j: {type: join, inputs: [p, b], key: [k]}\n" +
		"  again: {type: join, inputs: [j, b], key: [k], prefix: third_}\n  last: {type: map, inputs: [again], keep: [x, right_x, y]}"
	if got := runOver(t, chain, "", "a.json", `{"k":"a","x":"before","text":"{\"x\":null}"}`, "b.json", second); got != want {
		t.Errorf("a parse and two joins gave %s", got)
	}
}

func TestAllNullsAndEqualNumbersAreOneKey(t *testing.T) {
	const count = "  last: {type: aggregate, inputs: [a], key: [k], values: {n: count()}, emit: final}"
	for want, file := range map[string][]string{
		`{"k":null,"n":2}`: {"a.json", "{\"k\":null}\n{}\n"},
		`{"k":2,"n":3}`:    {"a.json", "{\"k\":2}\n{\"k\":2.0}\n{\"k\":2e0}\n"},
		`{"k":2,"n":2}`:    {"a.csv fields: {k: float}", "k\n2\n2.0\n"},
	} {
		if got := runOver(t, count, "", file...); got != want+"\n" {
			t.Errorf("want %s, got %s", want, got)
		}
	}
}

func TestAFieldThatNoTupleHasIsPointedOut(t *testing.T) {
	const rows = "{\"k\":1,\"blank\":null}\n{\"k\":2,\"amount\":5}\n"
	for operators, want := range map[string]string{
		"last: {type: filter, inputs: [a], where: amuont > 1}":                                `last: no tuple has had the field "amuont"`,
		"last: {type: map, inputs: [a], keep: [k, Amount]}":                                   `"Amount"`,
		"last: {type: aggregate, inputs: [a], values: {s: sum(amuont)}}":                      `"amuont"`,
		"j: {type: join, inputs: [a, b], key: k}\n  last: {type: map, inputs: j, keep: naem}": `"naem"`,
		"last: {type: join, inputs: [a, b], key: [k]}":                                        "no tuple found a partner",
		"last: {type: map, inputs: [a], keep: [amount, blank]}":                               "",
		"last: {type: map, inputs: [a, b], keep: [amount, name]}":                             "",
	} {
		files := []string{"a.json", rows}
		if strings.Contains(operators, "naem") {
			files = append(files, "b.csv fields: {k: int}", "k,name\n1,x\n")
		} else if strings.Contains(operators, "a, b") {
			files = append(files, "b.json", `{"k":"1","name":"x"}`)
		}
		if _, got, warned := strings.Cut(runOver(t, "  "+operators, "", files...), "warning:"); warned != (want != "") ||
			!strings.Contains(got, want) {
			t.Errorf("%s warned of %q", operators, got)
		}
	}
	got := runOver(t, "  last: {type: filter, inputs: [a], where: k > 0}", "--data-dir "+t.TempDir(), "a.json fields: {amuont: int}", rows)
	if !strings.Contains(got, `no tuple has had the field "amuont"`) {
		t.Errorf("a misspelt declaration gave %s", got)
	}
}

func TestALogMayHaveBlankLines(t *testing.T) {
	const operators = "  p: {type: parse, inputs: [a], format: logfmt}\n  last: {type: map, inputs: [p], keep: [k]}"
	for _, text := range saved("k=é\n\n  \n") {
		if got := runOver(t, operators, "", "a.log", text); got != `{"k":"é"}`+"\n" {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestJobsConfigsAndSecretsAsEditorsSaveThem(t *testing.T) {
	const job = "name: j\nsources:\n  in:\n    type: generate\n    count: 1\noperators:\n" +
		"  m: {type: map, inputs: in, keep: seq, set: {city: '\"Köln\"'}}\nsinks:\n  out: {type: stdout, inputs: m}\n"
	for _, text := range saved(job) {
		expect(t, "run "+writeFile(t, "job.yaml", text), "", 0, `{"seq":0,"city":"Köln"}`)
	}
	for words, text := range map[string]string{
		"remove the lines of ```": "```yaml\n" + job + "```\n",
		"no-break space":          strings.Replace(job, "name: j", "name:\u00a0j", 1),
		"a no-break space":        strings.Replace(job, "    count", "    \u00a0count", 1),
	} {
		expect(t, "validate "+writeFile(t, "job.yaml", text), "", exitUsage, words)
	}
	t.Setenv("THALWEG_KEY_FILE", writeFile(t, "key", transport.GenerateKey().String()))
	for _, text := range saved("data-dir: données\njoin:\n  - a:1\nno-vote: True\n") {
		var f agentFlags
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.declare(flags)
		_ = flags.Set("config", writeFile(t, "agent.yaml", text))
		if err := f.resolve(flags, io.Discard); err != nil || f.DataDir != "données" || fmt.Sprint(f.Join) != "[a:1]" || !f.NoVote {
			t.Errorf("%q gave %+v, %v", text, f, err)
		}
	}
	for _, text := range saved("pässword\n") {
		folder := strings.TrimSuffix(writeFile(t, "secret", text), "secret")
		if got, err := connector.Secrets(folder).Read("secret"); got != "pässword" {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}
