package integration

import (
	"fmt"
	"os"
	"testing"
)

func TestRunWithoutStateLeavesNoClaimBesideAFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, runAlone(t, fmt.Sprintf(`{name: plain, sources: {in: {type: generate, count: 3}},
  sinks: {out: {type: file, inputs: [in], path: "%s/out.jsonl", delivery: at-least-once}}}`, dir)).Wait(patient(t)))
	entries, err := os.ReadDir(dir)
	if must(t, err); len(entries) != 1 || entries[0].Name() != "out.jsonl" {
		t.Errorf("the folder holds %v", entries)
	}
}
