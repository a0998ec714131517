package file

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A sink that appends changes its file before the note of what was there has committed. So it first copies the note
// to a claim beside the file, by which another attempt tells the job's own output from somebody else's.
// The claim stays, since a task that froze before it opened the sink may wake at any time, with no note.
// It is one line: the version, the sink's ID and the note.
const claimSuffix, claimVersion = ".thalweg", "1"

func (w *writer) claimPath() string {
	dir, name := filepath.Split(w.Path)
	return dir + "." + name + claimSuffix
}

// readClaim returns the note that an attempt of this sink left, if any did.
func (w *writer) readClaim() (old string, err error) {
	f, err := w.env.Host.Files.Open(w.claimPath())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(f)
	line, _, whole := strings.Cut(string(text), "\n")
	version, old, ours := strings.Cut(line, " "+w.env.ID+" ")
	if err != nil || !whole || !ours {
		return "", err
	} else if version != claimVersion {
		return "", fmt.Errorf("%s has format %s, and this release reads format %s", w.claimPath(), version, claimVersion)
	}
	return old, nil
}

// writeClaim does not truncate, so a task that freezes halfway cannot take away the claim of the next.
func (w *writer) writeClaim() error {
	f, err := w.env.Host.Files.OpenFile(w.claimPath(), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return fmt.Errorf("an at-least-once sink keeps a small file beside its own: %w", err)
	}
	_, err = fmt.Fprintln(f, claimVersion, w.env.ID, w.old)
	return errors.Join(err, f.Sync(), f.Close(), syncDir(w.env.Host.Files, filepath.Dir(w.Path)))
}
