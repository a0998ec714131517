package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// pages returns the text of each page of the manual, by its path.
func pages(t *testing.T) map[string]string {
	top, _ := filepath.Glob("../../*.md")
	docs, _ := filepath.Glob("../../docs/*.md")
	texts := map[string]string{}
	for _, path := range append(top, docs...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

func TestManualNamesEveryCommandAndFlag(t *testing.T) {
	manual := pages(t)["../../docs/cli.md"]
	for _, command := range (&cli{}).root().Commands() {
		wanted := []string{"`" + command.Name()}
		for _, name := range settable(command.Flags()) {
			wanted = append(wanted, "--"+name)
		}
		for _, words := range wanted {
			if !strings.Contains(manual, words) {
				t.Errorf("docs/cli.md lacks %s of %s", words, command.Name())
			}
		}
	}
}

func TestManualUsesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	call := regexp.MustCompile("(?m)(?:^|[`(]|\\$ )thalweg ([a-z][^`\n#>|)]*)")
	flag := regexp.MustCompile(`--([a-z][a-z-]*)`)
	root := new(cli).root()
	root.InitDefaultCompletionCmd()
	for path, text := range pages(t) {
		for _, match := range call.FindAllStringSubmatch(text, -1) {
			command, _, err := root.Find(strings.Fields(match[1]))
			if err != nil {
				t.Errorf("%s: %v", path, err)
				continue
			}
			command.InitDefaultHelpFlag()
			for _, name := range flag.FindAllStringSubmatch(match[1], -1) {
				if command.Flags().Lookup(name[1]) == nil {
					t.Errorf("%s: %s has no %s", path, command.Name(), name[0])
				}
			}
		}
	}
}

func TestManualsLinksLeadSomewhereAndToEveryPage(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	texts, linked := pages(t), map[string]bool{"../../README.md": true}
	for path, text := range texts {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
				linked[target] = true
			}
			if _, err := os.Stat(target); err != nil || match[2] != "" && !hasHeading(texts[target], match[2]) {
				t.Errorf("%s: %s leads nowhere", path, match[0])
			}
		}
	}
	for path := range texts {
		if !linked[path] {
			t.Errorf("no page links to %s", path)
		}
	}
}

var notInAnchors = regexp.MustCompile(`[^\w -]`)

func hasHeading(page, anchor string) bool {
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "#") {
			words := strings.TrimSpace(notInAnchors.ReplaceAllString(strings.ToLower(line), ""))
			if strings.ReplaceAll(words, " ", "-") == anchor {
				return true
			}
		}
	}
	return false
}
