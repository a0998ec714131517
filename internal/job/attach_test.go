package job

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAttachedFilesTravelWithTheJob(t *testing.T) {
	dir := t.TempDir()
	for name, size := range map[string]int{
		"job/bolt.py": 1, "job/lib/a.py": MaxAttachedBytes - 100, "job/lib/.env": 1, "job/lib/__pycache__/a.pyc": 1,
		"job/large": 200, "outside.sh": 1, "bolt.py": 1,
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, make([]byte, size), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for files, want := range map[string]string{
		"[./bolt.py, lib, ../outside.sh]": "bolt.py lib/a.py outside.sh ",
		"[lib, large]":                    "larger than 128 KiB",
		"[bolt.py, ../bolt.py]":           "two files",
		"absent.py":                       "line 3: operators.a.files",
		"/dev/null":                       "not a plain file",
	} {
		file, err := Parse([]byte("name: j\noperators:\n  a: {type: exec, files: "+files+"}"), nil)
		if err != nil {
			t.Fatal(err)
		}
		var got string
		if err := file.Attach(filepath.Join(dir, "job")); err != nil {
			got = err.Error()
		} else if sent, err := Decode(file.Job.Encode()); err != nil {
			t.Fatal(err)
		} else {
			for _, a := range sent.Vertices[0].Attachments {
				got += a.Name + " "
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %q", files, got)
		}
	}
}
