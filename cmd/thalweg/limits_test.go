package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/metrics"
	"strings"
	"testing"
	"time"
)

// Each refusal is made by main, in a process of its own that ends once it passes either cap. Nearly every input
// would take many times more if its limit were not there.
const (
	memoryCap = 512 << 20
	timeCap   = time.Minute
	asMain    = "THALWEG_TEST_AS_MAIN"
)

func TestMain(m *testing.M) {
	if os.Getenv(asMain) == "" {
		os.Exit(m.Run())
	}
	if os.Args[1] == "babble" {
		for chunk := bytes.Repeat([]byte("x"), 1<<16); ; {
			if _, err := os.Stdout.Write(chunk); err != nil {
				return
			}
		}
	}
	go func() {
		held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
		for range time.Tick(5 * time.Millisecond) {
			if metrics.Read(held); held[0].Value.Uint64() > memoryCap {
				panic("past the cap on memory")
			}
		}
	}()
	main()
}

func pipeline(source string, operators ...string) string {
	text, last := "name: j\nsources:\n  v0: {"+source+"}\noperators:\n", 0
	for _, operator := range operators {
		text += fmt.Sprintf("  v%d: {inputs: [v%d], %s}\n", last+1, last, operator)
		last++
	}
	return text + fmt.Sprintf("sinks:\n  out: {type: stdout, inputs: [v%d]}\n", last)
}

const oneTuple = "type: generate, count: 1"

func reading(name string) string { return pipeline("type: file, path: " + name) }

func computing(expression string) string {
	return pipeline(oneTuple, "type: map, set: {y: '"+expression+"'}")
}

// bomb is a gzip file of the first text, a GiB of the second, and the third.
func bomb(before, repeated, after string) string {
	member := func(text string) string {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write([]byte(text))
		w.Close()
		return packed.String()
	}
	return member(before) + strings.Repeat(member(strings.Repeat(repeated, 1<<20)), 1<<10) + member(after)
}

func aliases() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return text
}

type refusal struct {
	name, words string
	// The job is in job.yaml, and the data in file.
	job, file, data string
	// command is `run job.yaml` if it is empty.
	command string
}

func jobRefusals() []refusal {
	repeat := strings.Repeat
	many := strings.Split(repeat("type: filter, where: 'true'\n", 300), "\n")[:300]
	return []refusal{
		{name: "an endless job file", command: "run /dev/zero", words: "larger than 256 KiB"},
		{name: "an endless config", command: "agent --config /dev/zero", words: "larger than 256 KiB"},
		{name: "an endless test file", job: reading("in"), command: "test job.yaml /dev/zero", words: "larger than 256 KiB"},
		{name: "aliases", job: aliases(), words: "counting its aliases"},
		{name: "an alias of itself", job: "a: &a [*a, *a]", words: "larger than 256 KiB|nested more than 32"},
		{name: "nested keys", job: "a: " + repeat("[", 5000) + repeat("]", 5000), words: "nested more than 32"},
		{name: "a long key", job: repeat("k", 257) + ": 1", words: "at most 256 bytes"},
		{name: "vertices", job: pipeline(oneTuple, many...), words: "the limit is 256"},
		{name: "parallelism", job: pipeline(oneTuple + ", parallelism: 1000000000"), words: "from 1 to 1024"},
		{name: "tries", job: pipeline(oneTuple + ", tries: 101"), words: "100"},
		{name: "ranks", job: pipeline(oneTuple, "type: top, n: 1000000000, by: seq"), words: "10000"},
		{name: "windows of a tuple", words: "the limit is 10000",
			job: pipeline(oneTuple, "type: aggregate, values: {n: count()}, window: {size: 365d, slide: 1ms}")},
		{name: "attached files", file: "big", data: repeat("x", 129<<10), words: "larger than 128 KiB",
			job: pipeline(oneTuple, "type: exec, command: [x], outputs: [y], files: [big]")},
		{name: "a secret", file: "big", data: repeat("x", 1<<20+1), command: "run job.yaml --secrets-dir .", words: "larger than 1 MiB",
			job: pipeline(oneTuple, "type: exec, command: [x], outputs: [y], env: {A: {secret: big}}")},
		{name: "a program's message", words: "more than 16 MiB", job: pipeline(oneTuple,
			fmt.Sprintf("type: exec, command: [%q, babble], outputs: [y], tries: 1, env: {%s: 1}", os.Args[0], asMain))},
	}
}

func recordRefusals() []refusal {
	repeat := strings.Repeat
	record := func(name, file, data, words string) refusal {
		return refusal{name: name, job: reading(file), file: file, data: data, words: words}
	}
	return []refusal{
		record("a line of a GiB", "in.gz", bomb("", "x", "\n"), "longer than 16 MiB"),
		record("a header of a GiB", "in.csv.gz", bomb("", "x", "\n"), "no header in the first 16 MiB"),
		record("a window of a GiB", "in.zst", "\x28\xb5\x2f\xfd\x00\xa0\x09\x00\x00x", "more than 128 MiB"),
		record("columns", "in.csv", repeat("a,", 7<<20)+"\n", "more than 20000 fields"),
		record("cells", "in.csv", "a,b\n"+repeat(",", 15<<20)+"x\n", "more than 20000 fields"),
		record("members", "in.json", "{"+repeat(`"a":1,`, 1<<20)+`"a":1}`, "more than 20000 fields"),
		record("nested JSON", "in.json", `{"a":`+repeat("[", 15<<20), "nested more than 1000"),
		record("nested MessagePack", "in.msgpack", "\x81\xa1a"+repeat("\x91", 5000)+"\x00", "nested more than 1000"),
		record("MessagePack of 4 GiB", "in.msgpack", "\x81\xa1a\xdb\xff\xff\xff\xff"+repeat("x", 17<<20), "larger than 16 MiB"),
		{name: "logfmt", file: "in", data: repeat("a=1 ", 1<<20), words: "more than 20000 fields",
			job: pipeline("type: file, path: in", "type: parse, format: logfmt")},
	}
}

func expressionRefusals() []refusal {
	return []refusal{
		{name: "terms", job: computing(strings.Repeat("1+", 20_000) + "1"), words: "10000 terms|maximum allowed nodes"},
		{name: "a long range", job: computing("len(1..1000000000)"), words: "more than 1000000 items"},
		{name: "nested loops", job: computing("let r = 1..9999; count(r, any(r, any(r, # < 0)))"), words: "more than 64 MiB"},
		{name: "doubled text", job: computing(`reduce(1..60, #acc + #acc, "x")`), words: "more than 64 MiB"},
		{name: "long text", file: "in", data: strings.Repeat("x", 9<<20), words: "longer than 16 MiB",
			job: pipeline("type: file, path: in", "type: map, set: {y: line + line}")},
		{name: "doubled arrays", job: computing("reduce(1..60, [#acc, #acc], 0)"), words: "more than 64 MiB"},
		{name: "shared arrays", words: "more than 64 MiB",
			job: computing("let r = 1..999; let a = map(r, r); let b = map(r, a); map(r, b)")},
		{name: "squared decimals", job: computing("reduce(1..60, #acc * #acc, 1.5)"), words: "1000 digits"},
	}
}

func TestEachLimitIsRefusedWithinACap(t *testing.T) {
	for _, group := range [][]refusal{jobRefusals(), recordRefusals(), expressionRefusals()} {
		for _, r := range group {
			t.Run(r.name, func(t *testing.T) {
				t.Parallel()
				r.check(t)
			})
		}
	}
}

func (r refusal) check(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"job.yaml": r.job, r.file: r.data} {
		if name == "" {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), timeCap)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], strings.Fields(cmp.Or(r.command, "run job.yaml"))...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), asMain+"=1")
	printed, _ := cmd.CombinedOutput()
	if status := cmd.ProcessState.ExitCode(); status < 1 || bytes.Contains(printed, []byte("panic")) ||
		len(printed) > 64<<10 || !regexp.MustCompile(r.words).Match(printed) {
		t.Errorf("want a short refusal with %q, got status %d and %d bytes:\n%.600s", r.words, status, len(printed), printed)
	}
}
