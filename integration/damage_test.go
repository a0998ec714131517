package integration

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// damage rewrites each file of a dead agent's copies, and returns a function that puts them back.
func damage(t *testing.T, node *lab.Node, harm func([]byte) []byte) (restore func()) {
	t.Helper()
	copies, backup := filepath.Join(node.DataDir, "jobs"), filepath.Join(t.TempDir(), "backup")
	must(t, os.CopyFS(backup, os.DirFS(copies)))
	harmed := 0
	must(t, filepath.WalkDir(copies, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text := readFile(t, path)
		if len(text) == 0 {
			return nil
		}
		harmed++
		return os.WriteFile(path, harm(text), 0o600)
	}))
	if harmed == 0 {
		t.Fatalf("%s has no copies to damage", node.Name)
	}
	return func() {
		must(t, os.RemoveAll(copies))
		must(t, os.Rename(backup, copies))
	}
}

func flipByte(text []byte) []byte {
	text[len(text)/2] ^= 0x40
	return text
}

// survivesDamage kills every agent, so that no standby in memory can cover for the disk.
func (j *trial) survivesDamage(harm func([]byte) []byte, nodes ...*lab.Node) {
	j.t.Helper()
	j.awaitWhole()
	j.kill(j.Nodes...)
	for _, node := range nodes {
		damage(j.t, node, harm)
	}
	j.start(j.Nodes...)
	j.awaitCommit()
}

func TestLostUnsyncedWrites(t *testing.T) {
	t.Parallel()
	j := startRig(t, plain(3)).begin("torn", workload{})
	// A power cut can leave anything after the last sync, on every host at once: here half a record, then zeros.
	j.survivesDamage(func(text []byte) []byte {
		return append(append(text, text[:min(len(text), 13)]...), make([]byte, 4096)...)
	}, j.Nodes...)
	j.survivesDamage(func(text []byte) []byte { return text[:max(0, len(text)-100)] }, j.host("totals-file"))
	j.end(atLeastOnce)
}

// Each node is damaged in turn, so the job also depends on the earlier ones having been repaired.
func TestDamagedCopyIsRestoredFromAnother(t *testing.T) {
	t.Parallel()
	j := startRig(t, plain(3)).begin("damaged", workload{})
	j.survivesDamage(flipByte, j.Nodes[0])
	j.survivesDamage(func(text []byte) []byte { return text[:len(text)/2] }, j.Nodes[1])
	j.survivesDamage(func([]byte) []byte { return nil }, j.Nodes[2])
	j.end(atLeastOnce)
}

func TestEveryCopyDamagedPausesWithTheRemedy(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	j := r.begin("ruined", workload{})
	r.kill(r.Nodes...)
	output := readFile(t, j.totals)
	var restores []func()
	for _, node := range r.Nodes {
		restores = append(restores, damage(t, node, func(text []byte) []byte { return bytes.Repeat([]byte("?"), len(text)) }))
	}
	r.start(r.Nodes...)
	r.awaitState(j.name, client.Paused, "damaged", "backup", "savepoint")
	r.prepare("bystander", workload{count: 5 * windowSize, flatOut: true}).submit().end(atLeastOnce)
	if !bytes.Equal(readFile(t, j.totals), output) {
		t.Fatal("the job wrote without its state")
	}

	r.kill(r.Nodes...)
	for _, restore := range restores {
		restore()
	}
	r.start(r.Nodes...)
	r.do("resume", j.name)
	j.end(atLeastOnce)
}
