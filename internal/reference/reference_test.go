package reference

import (
	"bytes"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
)

var update = flag.Bool("update", false, "rewrite the committed files")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestCommittedFilesAreCurrent(t *testing.T) {
	for path, want := range map[string][]byte{"../../docs/job.schema.json": must(Schema()), "../../docs/reference.md": Page()} {
		if *update {
			if err := os.WriteFile(path, want, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(must(os.ReadFile(path)), want) {
			t.Errorf("%s is out of date; run `go generate ./internal/reference`", path)
		}
	}
}

func TestEveryKeyIsDescribed(t *testing.T) {
	for line := range strings.Lines(string(Page())) {
		if strings.HasSuffix(line, "|  |\n") || strings.HasSuffix(line, "| Required.  |\n") {
			t.Errorf("no doc tag: %s", line)
		}
	}
}

func validate(text []byte) error {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("job.json", must(jsonschema.UnmarshalJSON(bytes.NewReader(must(Schema()))))); err != nil {
		panic(err)
	}
	var document any
	if err := yaml.Unmarshal(text, &document); err != nil {
		panic(err)
	}
	return compiler.MustCompile("job.json").Validate(document)
}

func TestTheExamplesFitTheSchema(t *testing.T) {
	checked := 0
	err := filepath.WalkDir("../../examples", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text := must(os.ReadFile(path))
		// The others are clusters, scenarios and tests, or need an agent that was built with their types.
		if file, err := job.Parse(text, nil); err == nil && len(compile.ForeignTypes(file.Job)) == 0 {
			if checked++; validate(text) != nil {
				t.Errorf("%s: %v", path, validate(text))
			}
		}
		return nil
	})
	if err != nil || checked < 5 {
		t.Fatalf("%d examples: %v", checked, err)
	}
}

func TestTheSchemaAgreesWithValidate(t *testing.T) {
	for keys, valid := range map[string]bool{
		`type: dedupe, key: seq, within: 1h30m`:                      true,
		`type: dedupe, key: [seq], parallelism: {min: 1, max: 2}`:    true,
		`type: dedupe, key: [seq], parallelism: "${P:-2}"`:           true,
		`type: aggregate, values: {n: count()}, window: {size: 7d}`:  true,
		`type: dedup, key: [seq]`:                                    false,
		`type: dedupe`:                                               false,
		`type: dedupe, key: [seq], whithin: 1s`:                      false,
		`type: dedupe, key: [seq], within: soon`:                     false,
		`type: dedupe, key: {secret: key}`:                           false,
		`type: dedupe, key: [seq], parallelism: {most: 2}`:           false,
		`type: aggregate, values: {n: count()}, window: {length: 1}`: false,
		`type: split, field: seq, lower: maybe`:                      false,
	} {
		text := []byte("name: a\nsources: {in: {type: generate, count: 5}}\noperators: {op: {inputs: in, " + keys + "}}\n" +
			"sinks: {out: {type: tcp, inputs: [op], address: {secret: address}}}")
		file, err := job.Parse(text, nil)
		if err == nil {
			_, err = compile.Compile(file.Job, connector.Anywhere)
		}
		if bySchema := validate(text); (err == nil) != valid || (bySchema == nil) != valid {
			t.Errorf("%s: validate says %v, and the schema %v", keys, err, bySchema)
		}
	}
}
