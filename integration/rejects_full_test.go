//go:build e2e

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/engine"
)

func TestPurgeFreesAJobWhoseStoreIsFull(t *testing.T) {
	r := startRig(t, plain(1), "--epoch-interval", "100ms")
	const lineSize = 1 << 20
	lines := int64(engine.RejectLimit / lineSize)
	broken := strings.Repeat("x", lineSize) + "\n"
	path, out := r.writeInput("junk.json", strings.Repeat(broken, int(lines))), filepath.Join(r.Dir, "out.json")
	r.do("submit", writeJob(t, fmt.Sprintf(`name: junk
sources:
  in: {type: file, path: %q, follow: true, shared: true}
sinks:
  out: {type: file, inputs: [in], path: %q, shared: true}
`, path, out)))
	r.awaitRejected("junk", lines)
	input, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer input.Close()
	_, err = input.WriteString("one too many\n" + `{"good":true}` + "\n")
	must(t, err)
	r.awaitState("junk", client.Paused, "store of rejects is full", "--purge")

	r.sweep("junk", "--purge", sweepResult{Rejects: lines})
	r.do("resume", "junk")
	r.awaitRejected("junk", 1)
	await(t, "the good row", func() error {
		return unless(string(readFile(t, out)) == `{"good":true}`+"\n", "the output is %q", readFile(t, out))
	})
}
