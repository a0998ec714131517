package job

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MaxAttachedBytes bounds the files of all of a job's vertices. In base64 they leave room within MaxBytes.
const MaxAttachedBytes = 128 << 10

// Attachment is a file that travels with a job.
type Attachment struct {
	// Name is a path within the folder that the vertex's program starts in.
	Name       string `json:"name"`
	Content    []byte `json:"content"`
	Executable bool   `json:"executable,omitempty"`
}

// Attach reads what the exec vertices list under files, relative to dir. Its error is of type Problems.
func (f *File) Attach(dir string) error {
	var problems Problems
	room := int64(MaxAttachedBytes)
	for i := range f.Job.Vertices {
		v := &f.Job.Vertices[i]
		if v.Type != "exec" {
			continue
		}
		for _, item := range listOf(v.Keys.Get("files")) {
			// Whatever is not text is refused when the vertex's keys are decoded.
			if path, isText := textOf(item); isText && len(problems) == 0 {
				problems.Add(v.Path()+".files", v.attach(dir, path, &room))
			}
		}
	}
	return f.Locate(problems).Err()
}

// attach adds a file, or a folder's files. One that lies outside dir is known by its last name alone.
func (v *Vertex) attach(dir, path string, room *int64) error {
	name := filepath.Clean(path)
	if !filepath.IsLocal(path) {
		name = filepath.Base(name)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	info, err := os.Stat(path)
	if err != nil {
		return &KeyError{Cause: err.Error(), Fix: "name it relative to the job file"}
	}
	if !info.IsDir() {
		return v.attachFile(name, path, room)
	}
	return fs.WalkDir(os.DirFS(path), ".", func(below string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		skipped := below != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__pycache__")
		switch {
		case skipped && entry.IsDir():
			return fs.SkipDir
		case skipped || entry.IsDir():
			return nil
		}
		return v.attachFile(filepath.Join(name, below), filepath.Join(path, below), room)
	})
}

func (v *Vertex) attachFile(name, path string, room *int64) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	switch *room -= info.Size() + int64(len(name)); {
	case !info.Mode().IsRegular():
		return &KeyError{Cause: path + " is not a plain file"}
	case *room < 0:
		return &KeyError{Cause: fmt.Sprintf("with %s, the job's files are larger than %d KiB", path, MaxAttachedBytes>>10),
			Fix: "install libraries and data on the nodes"}
	case slices.ContainsFunc(v.Attachments, func(a Attachment) bool { return a.Name == name }):
		return &KeyError{Cause: fmt.Sprintf("two files would be named %q", name), Fix: "remove one"}
	}
	content, err := os.ReadFile(path)
	v.Attachments = append(v.Attachments, Attachment{name, content, info.Mode()&0o100 != 0})
	return err
}
