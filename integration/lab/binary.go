// Package lab starts and controls real thalweg processes on one machine, for integration tests and benchmarks.
// It drives them only as a user would: by flags, signals and client commands. Nothing here needs a *testing.T,
// every wait is bounded, and on Linux no child outlives the process that started it.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	return path, Build("cmd/thalweg", path)
})

// Build compiles the program in a folder of this module to path.
func Build(folder, path string) error {
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, module+"/"+folder)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", folder, err, out)
	}
	return nil
}
