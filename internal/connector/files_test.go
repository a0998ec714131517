package connector

import (
	"errors"
	"os"
	"testing"
)

func TestFilesStayWithinAllowedFolders(t *testing.T) {
	in, out := t.TempDir(), t.TempDir()
	files, err := Allow(in)
	if err := errors.Join(err, os.WriteFile(in+"/a.txt", nil, 0o600), os.Symlink(in+"/a.txt", in+"/b.txt"),
		os.Symlink(out, in+"/link"), os.Symlink(out+"/new", in+"/dangling")); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{out + "/new", in + "/../new", in + "/link/new", in + "/dangling"} {
		if _, err := files.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600); !errors.Is(err, ErrNotAllowed) {
			t.Errorf("%s gave %v", path, err)
		}
	}
	if _, err := files.Stat(in + "/b.txt"); err != nil {
		t.Errorf("a link that stays inside gave %v", err)
	}
	if matches, err := files.Glob(in + "/*.txt"); len(matches) != 2 {
		t.Errorf("the glob gave %q, %v", matches, err)
	}
}
