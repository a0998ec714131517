// Package lab starts and controls real thalweg processes on one machine, for integration tests and benchmarks.
// It drives them only as a user would: by flags, signals and client commands. Nothing here needs a *testing.T,
// every wait is bounded, and on Linux no child outlives the process that started it.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"
)

const module = "github.com/thalweg-io/thalweg"

// Binary returns the path of the thalweg binary, built from this work tree on the first call.
// THALWEG_BINARY names a ready one instead.
func Binary() (string, error) { return binary() }

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("THALWEG_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find the module (run from inside a clone, or set THALWEG_BINARY): %w", err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	// A fixed path per work tree lets go build skip the link when nothing changed.
	path := filepath.Join(cache, "thalweg-lab", fmt.Sprintf("%016x", xxh3.Hash(root)), "thalweg")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/thalweg")
	build.Dir = strings.TrimSpace(string(root))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build thalweg: %w\n%s", err, out)
	}
	return path, nil
})
