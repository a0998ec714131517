package file

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
)

var errRewritten = errors.New("the file was truncated")

// place is what is saved of a followed file. Read covers all that was consumed.
type place struct {
	Path         string
	Inode        uint64
	Read         mark
	Line, Newest int64
}

// tail follows one file, under whatever name.
type tail struct {
	place
	file   *os.File
	reader *format.Reader
	clock  format.Clock
	offset int64
	// drained is how the file looked before a read that found nothing more.
	drained fs.FileInfo
	grew    time.Time
	// rotated is when the file was found not to match the glob any more. Once closing, its end is final.
	rotated time.Time
	closing bool
}

func newTail(layout *format.Layout, f *os.File, at place) (*tail, error) {
	t := &tail{file: f, reader: layout.NewReader(), clock: layout.NewClock(), grew: time.Now()}
	t.reader.Start(at.Path, from(f, 0))
	if at.Read.End > 0 {
		if err := t.reader.Begin(); err != nil {
			return nil, connector.Fail(err)
		}
	}
	t.place, t.clock.Newest, t.reader.Clock, t.reader.Passed = at, at.Newest, &t.clock, t.passed
	t.rewind(at.Line)
	return t, nil
}

// rewind forgets a line that is only partly written, since the file may be rewritten before the rest comes.
func (t *tail) rewind(line int64) {
	t.offset = t.place.Read.End
	t.reader.Move(t, format.Position{Offset: t.offset, Line: line})
}

func (t *tail) passed(content []byte) {
	m := &t.place.Read
	if int64(len(m.Head)) == t.reader.Offset-int64(len(content)) {
		m.Head = append(m.Head, content[:min(len(content), markBytes-len(m.Head))]...)
	}
	if m.End != t.reader.Offset-int64(len(content)) {
		m.Tail = m.Tail[:0]
	}
	m.Tail = append(m.Tail, content[max(0, len(content)-markBytes):]...)
	m.Tail, m.End = m.Tail[:copy(m.Tail, m.Tail[max(0, len(m.Tail)-markBytes):])], t.reader.Offset
}

// Read checks the file after reading it, so that nothing from a rewritten file passes for the old one's.
func (t *tail) Read(p []byte) (int, error) {
	n, err := t.file.ReadAt(p, t.offset)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return 0, err
	case !t.place.Read.matches(t.file):
		return 0, errRewritten
	case n == 0 && t.closing:
		return 0, io.EOF
	case n == 0:
		return 0, format.ErrWaiting
	}
	t.offset += int64(n)
	return n, nil
}

func (t *tail) poll(limit int, env *connector.SourceEnv) error {
	info, err := t.file.Stat()
	if err != nil {
		return err
	}
	// A file's time is coarse, so only one that has been quiet for a while can be judged by it.
	if t.drained != nil && !t.closing && info.Size() == t.drained.Size() && info.ModTime().Equal(t.drained.ModTime()) {
		if time.Since(t.grew) > time.Second {
			return format.ErrWaiting
		}
	} else {
		t.grew = time.Now()
	}
	t.drained = nil
	if err = t.reader.Read(limit, env.Emit, env.Reject); errors.Is(err, format.ErrWaiting) {
		t.drained = info
		t.rewind(t.reader.Line)
	}
	return err
}

func (t *tail) saved() place {
	at := t.place
	at.Line, at.Newest = t.reader.Line, t.clock.Newest
	return at
}
