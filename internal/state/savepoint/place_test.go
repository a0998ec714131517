package savepoint

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

type anyFiles struct{}

func (anyFiles) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}
func (anyFiles) MkdirAll(name string, perm fs.FileMode) error { return os.MkdirAll(name, perm) }
func (anyFiles) Rename(from, to string) error                 { return os.Rename(from, to) }
func (anyFiles) Remove(name string) error                     { return os.Remove(name) }

func TestFolder(t *testing.T) { conform(t, "file://"+t.TempDir()+"/new/folder") }

// lateRename lets a rival run between the look for a manifest and its renaming.
type lateRename struct {
	anyFiles
	rival func()
}

func (l lateRename) Rename(from, to string) error {
	l.rival()
	return os.Rename(from, to)
}

func TestOnlyOneOfTwoFinishesInAFolder(t *testing.T) {
	var rival *Place
	p, err := Open("file://"+t.TempDir(), lateRename{rival: func() {
		wantError(t, rival.Finish(t.Context(), Manifest{Job: "rival"}), ErrExists)
	}})
	must(t, err)
	rival = reopen(t, p)
	must(t, p.Finish(t.Context(), Manifest{Job: "ours"}))
}

type noFiles struct{ Files }

func (noFiles) OpenFile(string, int, fs.FileMode) (*os.File, error) { return nil, fs.ErrPermission }

func TestAFolderIsReachedOnlyThroughFiles(t *testing.T) {
	p, err := Open("file://"+t.TempDir(), noFiles{})
	must(t, err)
	wantError(t, p.WriteShard(t.Context(), "count", 0, nil), fs.ErrPermission)
	wantError(t, p.Finish(t.Context(), Manifest{}), fs.ErrPermission)
	wantError(t, p.PruneUpTo(t.Context(), "job", noon, 1), fs.ErrPermission)
	_, err = p.ReadShard(t.Context(), "count", 0)
	wantError(t, err, fs.ErrPermission)
}

func TestOpenRefuses(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	for address, want := range map[string]string{
		"/dir":                         "file:///folder",
		"file://dir/below":             "file:///folder",
		"file:dir":                     "file:///folder",
		"ftp://localhost/dir":          "file:///folder",
		"s3:///prefix":                 "s3://bucket",
		"s3://localhost:9000/bucket":   "AWS_ENDPOINT_URL",
		"s3://id:hunter2@bucket/x":     "no credentials",
		"s3://id:hunter2/x@bucket/x":   "malformed",
		"s3://bucket/x?secret=hunter2": "no credentials",
		"s3://bucket/x":                "AWS_ACCESS_KEY_ID",
	} {
		_, err := Open(address, anyFiles{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want a word of %q", address, err, want)
		}
	}

	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	for _, endpoint := range []string{"localhost:9000", "http://id:hunter2@localhost", "http://localhost/path"} {
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		if _, err := Open("s3://bucket", nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", endpoint, err)
		}
	}
}
