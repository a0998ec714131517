package jobtest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/compile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runAll runs every test file under a folder against the job beside it.
func runAll(t *testing.T, root string) {
	ran := 0
	must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if name, isTests := strings.CutSuffix(path, ".test.yaml"); isTests {
			ran++
			t.Run(filepath.Base(name), func(t *testing.T) { runFile(t, name+".yaml") })
		}
		return err
	}))
	if ran == 0 {
		t.Fatal("no test files")
	}
}

func runFile(t *testing.T, jobPath string) {
	jobText, err := os.ReadFile(jobPath)
	must(t, err)
	testsText, err := os.ReadFile(Beside(jobPath))
	must(t, err)
	suite, err := ParseSuite(testsText, filepath.Dir(jobPath), nil)
	must(t, err)
	file, err := suite.ParseJob(jobText)
	must(t, err)
	if len(compile.ForeignTypes(file.Job)) > 0 || strings.Contains(string(jobText), "type: exec") {
		t.Skip("it needs another program")
	}
	suite, err = ParseSuite(testsText, filepath.Dir(jobPath), file.Job)
	must(t, err)
	for i := range suite.Tests {
		result, err := suite.Run(t.Context(), file, &suite.Tests[i], "")
		if must(t, err); !result.Passed {
			t.Errorf("%+v", result)
		}
	}
}

func TestTheExamplesPassTheirTests(t *testing.T) { runAll(t, "../../examples") }

// The jobs in testdata pin what join, dedupe and changed do with names, missing keys and late rows.
func TestOperatorsPassTheirTests(t *testing.T) { runAll(t, "testdata") }
