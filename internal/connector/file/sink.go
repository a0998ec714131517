package file

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Sink holds the sink's keys.
type Sink struct {
	Path string `key:"path" doc:"The file to write." required:"true"`
	format.Output
	Overwrite bool   `key:"overwrite" doc:"Replaces a file that exists when the job first starts."`
	Delivery  string `key:"delivery" doc:"exactly-once, the default, or at-least-once, which does not wait for the commit."`
	Shared    bool   `key:"shared" doc:"Says that every host sees the same file at this path."`
}

func (c *Sink) appends() bool { return c.Delivery == connector.AtLeastOnce }

// Bind implements connector.SinkConfig.
func (c *Sink) Bind(in tuple.Stream, use connector.Use) (*connector.SinkPlan, error) {
	if err := connector.CheckDelivery(c.Delivery); err != nil {
		return nil, err
	}
	switch {
	case c.appends() && c.Format == "msgpack":
		return nil, &job.KeyError{Key: "delivery", Cause: "a crash could tear a msgpack record, and hide all that follow",
			Fix: "write exactly-once"}
	case compressed(c.Path):
		return nil, &job.KeyError{Key: "path", Cause: "the file sink does not compress", Fix: "drop the extension"}
	}
	if err := checkPlace(use, c.Shared, ""); err != nil {
		return nil, err
	}
	if err := c.Check(in); err != nil {
		return nil, err
	}
	return &connector.SinkPlan{
		Single: true, ExactlyOnce: !c.appends(), Caveat: c.caveat(),
		Signature: fmt.Sprintf("file 1 %s appends=%t %s", c.Name(), c.appends(), c.Path),
		Open: func(env connector.SinkEnv) (connector.Sink, error) {
			w := &writer{Sink: c, env: env, encoder: c.NewEncoder(in.Schema, env.Reject)}
			if err := w.restore(); err != nil {
				return nil, err
			}
			return w, nil
		},
	}, nil
}

func (c *Sink) caveat() string {
	if meant := format.NamedBy(c.Path); c.Format == "" && meant != "" && meant != c.Name() {
		return fmt.Sprintf("%s will hold JSON lines; set format: %s", filepath.Base(c.Path), meant)
	}
	return ""
}

// The shard's notes: which file was there before the job, and a table's columns.
const oldNote, headerNote, noOldFile = "old", "header", "none"

type writer struct {
	*Sink
	env     connector.SinkEnv
	encoder *format.Encoder
	// old is a copy of its note, and first is set if no earlier task can have made the file.
	old   string
	first bool
	// unclaimed is set if the task must leave a claim before it changes the file.
	unclaimed bool
	// opening is for Sync, which may run beside Write.
	opening sync.Mutex
	file    *os.File
	end     int64
}

// identity changes when a file is emptied or replaced.
func identity(f *os.File) (string, error) {
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	m, err := markOf(f, info.Size())
	return fmt.Sprint(inodeOf(info), info.Size(), info.ModTime().UnixNano(), tuple.Hash(append(m.Head, m.Tail...))), err
}

func (w *writer) exists() error {
	return connector.Fail(fmt.Errorf("%s exists; remove it, or set overwrite: true", w.Path))
}

// restore changes no file: it may run many times before the first commit, and late in a task that was frozen.
func (w *writer) restore() error {
	w.old = string(w.env.Shard.Note(oldNote))
	w.unclaimed = w.old == "" && w.appends() && !w.env.Transient
	if note := w.env.Shard.Note(headerNote); note != nil && !w.appends() {
		if err := json.Unmarshal(note, &w.encoder.Header); err != nil {
			return err
		}
	}
	f, _, err := openRegular(w.env.Host.Files, w.Path)
	if errors.Is(err, fs.ErrNotExist) {
		if w.old == "" {
			w.old, w.first = noOldFile, !w.appends() && !w.Overwrite
			w.env.Shard.SetNote(oldNote, []byte(w.old))
		}
		return nil
	} else if err != nil {
		return err
	} else if f == nil {
		return connector.Fail(fmt.Errorf("%s is a folder; path names one file", w.Path))
	}
	defer f.Close()
	// The claim is read second: if another attempt has changed the file by now, its claim is there.
	current, err := identity(f)
	if err == nil && w.unclaimed {
		w.old, err = w.readClaim()
		w.unclaimed = w.old == ""
	}
	switch {
	case err != nil:
		return err
	case w.old != "":
	case !w.Overwrite:
		return w.exists()
	default:
		w.old = current
	}
	w.env.Shard.SetNote(oldNote, []byte(w.old))
	if w.appends() && w.Tabular() && current != w.old {
		// The file, not the shard, knows whether the header got out before a crash.
		table := csv.NewReader(f)
		table.Comma, table.LazyQuotes = rune(w.Delimiter()), true
		w.encoder.Header, _ = table.Read()
	}
	return nil
}

func (w *writer) Encode(dst []byte, b *tuple.Batch) []byte {
	headed := w.encoder.Header != nil
	if dst = w.encoder.Encode(dst, b); !headed && w.encoder.Header != nil {
		note, _ := json.Marshal(w.encoder.Header)
		w.env.Shard.SetNote(headerNote, note)
	}
	return dst
}

// open readies the file for output that starts at an offset.
func (w *writer) open(offset int64) (err error) {
	w.opening.Lock()
	defer w.opening.Unlock()
	if w.file != nil {
		return nil
	}
	files, dir, flag := w.env.Host.Files, filepath.Dir(w.Path), os.O_RDWR
	if offset == 0 {
		flag, err = flag|os.O_CREATE, files.MkdirAll(dir, 0o755)
	}
	if err == nil && w.unclaimed {
		err = w.writeClaim()
	}
	if w.first {
		flag |= os.O_EXCL
	} else if w.appends() {
		flag |= os.O_APPEND
	}
	var f *os.File
	if err == nil {
		f, err = files.OpenFile(w.Path, flag, 0o644)
	}
	if w.first && errors.Is(err, fs.ErrExist) {
		return w.exists()
	} else if errors.Is(err, fs.ErrNotExist) && offset > 0 {
		return w.tooShort(0, offset)
	} else if err != nil {
		return err
	}
	if offset == 0 {
		err = errors.Join(w.emptyIfOld(f), syncDir(files, dir))
	}
	if err == nil && w.appends() {
		err = w.endTornLine(f)
	}
	if err != nil {
		f.Close()
		return err
	}
	w.file = f
	return nil
}

func syncDir(files connector.Files, path string) error {
	dir, err := files.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// emptyIfOld checks and truncates under a lock, so a task that froze between the two holds the next one up,
// and cannot wake to destroy its output.
func (w *writer) emptyIfOld(f *os.File) error {
	if w.old == noOldFile {
		return nil
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			break
		} else if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("locking %s: %w", w.Path, err)
		}
		w.env.Waiting(fmt.Errorf("another process has locked %s", w.Path))
		select {
		case <-w.env.Context.Done():
			return w.env.Context.Err()
		case <-time.After(connector.Poll):
			w.env.Waiting(nil)
		}
	}
	current, err := identity(f)
	if err == nil && current == w.old {
		err = f.Truncate(0)
	}
	return errors.Join(err, syscall.Flock(int(f.Fd()), syscall.LOCK_UN))
}

// endTornLine ends a line that a crash cut short. Cutting it off could destroy the output of a newer task.
func (w *writer) endTornLine(f *os.File) error {
	info, err := f.Stat()
	if err != nil || info.Size() == 0 || holds(f, []byte("\n"), info.Size()-1) {
		return err
	}
	quotes := 0
	for buffer, in := make([]byte, 1<<16), from(f, 0); w.Tabular() && err == nil; {
		var n int
		n, err = in.Read(buffer)
		quotes += bytes.Count(buffer[:n], []byte(`"`))
	}
	_, err = f.WriteString("\"\n"[1-quotes%2:])
	return err
}

func (w *writer) tooShort(size, offset int64) error {
	return fmt.Errorf("%s has %d bytes, but %d were written to it; put it back if it was removed or cut, and "+
		"if it is marked shared, check that every host sees the same file", w.Path, size, offset)
}

func (w *writer) Publish(offset int64, output []byte) error {
	if err := w.open(offset); err != nil {
		return err
	}
	info, err := w.file.Stat()
	if err != nil {
		return err
	}
	if info.Sys().(*syscall.Stat_t).Nlink == 0 {
		return w.tooShort(0, offset)
	} else if info.Size() < offset {
		return w.tooShort(info.Size(), offset)
	}
	_, err = w.file.WriteAt(output, offset)
	return err
}

func (w *writer) Published() (int64, error) {
	info, err := w.env.Host.Files.Stat(w.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (w *writer) Write(output []byte) error {
	if !w.appends() {
		w.end += int64(len(output))
		return w.Publish(w.end-int64(len(output)), output)
	}
	if err := w.open(0); err != nil {
		return err
	}
	_, err := w.file.Write(output)
	return err
}

// Sync makes the file if nothing has, so that a job with no output leaves an empty one.
func (w *writer) Sync() error {
	if err := w.open(0); err != nil {
		return err
	}
	return w.file.Sync()
}

func (w *writer) Close() error {
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}
