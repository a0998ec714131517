//go:build e2e

package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
)

var (
	codeBlock  = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```")
	fileName   = regexp.MustCompile(`^# (\S+\.yaml)\n`)
	exportLine = regexp.MustCompile(`(?m)^export (THALWEG_\w+)=['"]?([^'"\s]+)['"]?\n`)
)

// follow does what a page says, in a folder. It saves each YAML block that starts with a file's name, runs each shell
// block, and expects the lines of a JSON block in the output of the block before it.
func follow(t *testing.T, page, dir string, env ...string) {
	var printed string
	for _, block := range codeBlock.FindAllStringSubmatch(string(readFile(t, page)), -1) {
		language, code := block[1], block[2]
		switch name := fileName.FindStringSubmatch(code); {
		case name != nil:
			must(t, os.WriteFile(filepath.Join(dir, name[1]), []byte(code), 0o600))
		case language == "json":
			requireMention(t, printed, strings.Split(code, "\n")...)
		case language == "sh" && strings.HasPrefix(code, "thalweg dev"):
			env = append(env, inSecondTerminal(t, code, env)...)
		case language == "sh":
			// These tests are what it would run.
			code = strings.ReplaceAll(code, "go test ./...", "")
			printed = program(t, dir, append(append([]string{"env"}, env...), "bash", "-euo", "pipefail", "-c", code)...)
		}
	}
}

// inSecondTerminal leaves a command running, and returns the variables that it says to export.
func inSecondTerminal(t *testing.T, command string, env []string) (exports []string) {
	log := filepath.Join(t.TempDir(), "log")
	process, err := lab.StartProcess(log, env, "bash", "-c", "exec "+command)
	must(t, err)
	t.Cleanup(func() {
		must(t, process.Signal(syscall.SIGINT))
		await(t, command+" to end", func() error { return unless(!process.Running(), "%s", readFile(t, log)) })
	})
	await(t, "the export lines", func() error {
		exports = nil
		for _, line := range exportLine.FindAllStringSubmatch(string(readFile(t, log)), -1) {
			exports = append(exports, line[1]+"="+line[2])
		}
		return unless(len(exports) == 2, "%s", readFile(t, log))
	})
	return exports
}

func TestTutorial(t *testing.T) {
	t.Parallel()
	binary, err := lab.Binary()
	must(t, err)
	follow(t, "../docs/tutorial.md", t.TempDir(), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
}
