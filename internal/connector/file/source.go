// Package file reads and writes files. Its source goes on after the last tuple that it saved, whichever task gets
// the shard, and notices a file that was replaced. Its sink puts committed bytes at committed offsets.
package file

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
)

// Source holds the source's keys.
type Source struct {
	Path string `key:"path" doc:"A file or a glob; .gz and .zst are decompressed." required:"true"`
	format.Input
	Follow bool                `key:"follow" doc:"Keeps reading as files grow, appear and are rotated."`
	Shared bool                `key:"shared" doc:"Says that every host sees the same files at this path."`
	Each   job.Mapping[string] `key:"each" doc:"Reads on every node that has these labels, and adds _node, _domain and _path."`

	// blockSize is the size of a large file's splits; 0 is the default.
	blockSize int64
}

func checkPlace(use connector.Use, shared bool, otherwise string) error {
	if use.Setting != connector.Cluster || use.Pinned || shared {
		return nil
	}
	return &job.KeyError{Key: "path", Cause: "in a cluster, a file is on some host",
		Fix: "name it with node, or set shared: true if every host sees the same file there" + otherwise}
}

func compressed(path string) bool {
	return strings.HasSuffix(path, ".gz") || strings.HasSuffix(path, ".zst")
}

// Bind implements connector.SourceConfig.
func (c *Source) Bind(use connector.Use) (*connector.SourcePlan, error) {
	if c.Each != nil {
		return c.bindEach(use)
	}
	if err := checkPlace(use, c.Shared, "; to read every host's own, write each: {LABEL: VALUE}"); err != nil {
		return nil, err
	}
	if _, err := filepath.Match(c.Path, ""); err != nil {
		return nil, &job.KeyError{Key: "path", Cause: "it is not a valid glob", Fix: "close each [ with a ]"}
	}
	if c.Follow && (compressed(c.Path) || c.Encoding != "") {
		return nil, &job.KeyError{Key: "follow", Cause: "only plain UTF-8 files can be followed"}
	}
	layout, err := c.Layout(c.Path, use.Needs, !c.Follow)
	if err != nil {
		return nil, err
	}
	plan := &connector.SourcePlan{Out: layout.Out, Layout: layout, Shards: connector.SourceShards, Serial: c.Follow || use.Ordered}
	if c.Follow {
		plan.Signature = fmt.Sprintf("follow 1 %s %s", layout.Format(), c.Path)
		plan.Open = func(env connector.SourceEnv) (connector.Source, error) { return openFollower(env, c.Path, layout) }
		return plan, nil
	}
	// Which rows max_delay makes late must not depend on how blocks are dealt.
	whole := use.Ordered || c.Time != nil && c.Time.MaxDelay != nil
	splits := &splitting{pattern: c.Path, layout: layout, ordered: use.Ordered, whole: whole, blockSize: c.blockSize}
	plan.Signature = fmt.Sprintf("file 1 %s ordered=%t whole=%t %s", layout.Format(), use.Ordered, whole, c.Path)
	plan.Open = splits.open
	return plan, nil
}

// A mark holds this many bytes from each end of what it covers.
const markBytes = 256

// mark recognises a file by what it holds at its start and just before an offset. An inode would not do:
// it is reused, and it survives being overwritten.
type mark struct {
	Head, Tail []byte
	End        int64
}

func markOf(f *os.File, end int64) (mark, error) {
	size := min(end, markBytes)
	m := mark{Head: make([]byte, size), Tail: make([]byte, size), End: end}
	_, err := f.ReadAt(m.Head, 0)
	if err == nil {
		_, err = f.ReadAt(m.Tail, end-size)
	}
	return m, err
}

func holds(f *os.File, content []byte, offset int64) bool {
	var buffer [markBytes]byte
	n, _ := f.ReadAt(buffer[:len(content)], offset)
	return bytes.Equal(buffer[:n], content)
}

func (m *mark) matches(f *os.File) bool {
	return holds(f, m.Head, 0) && holds(f, m.Tail, m.End-int64(len(m.Tail)))
}

func inodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// from reads a file from an offset to its end.
func from(f *os.File, offset int64) io.Reader { return io.NewSectionReader(f, offset, 1<<62) }

// openRegular opens a file for reading, and returns no file for a folder.
func openRegular(files connector.Files, path string) (*os.File, fs.FileInfo, error) {
	f, err := files.Open(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && info.Mode().IsRegular() {
		return f, info, nil
	}
	if f.Close(); err == nil && !info.IsDir() {
		err = connector.Fail(fmt.Errorf("%s is not a regular file; read a pipe with the stdin source", path))
	}
	return nil, nil, err
}

func transcoded(layout *format.Layout, f *os.File) bool {
	var first [1]byte
	n, _ := f.ReadAt(first[:], 0)
	return n > 0 && layout.Transcoded(first[0])
}
