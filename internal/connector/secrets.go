package connector

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSecret = 1 << 20

// Secrets is the folder in which a node has a file for each secret. It is empty if the node has none.
type Secrets string

// Check reports whether the folder, if there is one, can be used.
func (s Secrets) Check() error {
	if s == "" {
		return nil
	}
	root, err := os.OpenRoot(string(s))
	if err != nil {
		return fmt.Errorf("--secrets-dir: %w", err)
	}
	return root.Close()
}

// Read returns a secret, without the byte order mark and the line end that an editor may have given it.
func (s Secrets) Read(name string) (string, error) {
	if s == "" {
		return "", fmt.Errorf("the secret %s cannot be read without --secrets-dir; name a folder that has it as a file", name)
	}
	f, err := os.Open(filepath.Join(string(s), name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the secret %s is missing; put a file of that name in %s, the --secrets-dir", name, s)
	} else if err != nil {
		return "", fmt.Errorf("the secret %s: %w", name, err)
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxSecret+1))
	text := strings.TrimRight(string(content), "\r\n")
	switch {
	case err != nil:
		return "", fmt.Errorf("the secret %s: %w", name, err)
	case len(content) > maxSecret:
		return "", fmt.Errorf("the secret %s is larger than %d MiB", name, maxSecret>>20)
	case text == "":
		// An empty token would turn a check off.
		return "", fmt.Errorf("the secret %s is empty; write it to %s", name, f.Name())
	}
	return text, nil
}
