package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// cursors holds a shard's cursor in each file that it has a block of, by path. The plan's Signature is its version.
var cursors = state.TableID{Part: 1}

// plannedNote marks a shard whose cursors are complete. The input is the files and blocks that were there when it
// was first opened, so that a recovery neither skips one that has gone nor reads a part of what has been added.
const plannedNote = "planned"

// cursor says that a shard has read its blocks before Block, and that one up to At if that is set.
type cursor struct {
	Block, Blocks int64
	At            format.Position
	Newest        int64
	// File covers the file as it was when it was opened. It may grow, but not change.
	File mark
	Done bool
}

type split struct {
	path          string
	block, blocks int64
	// at is where an earlier task stopped, if one did, and newest its clock's time.
	at        format.Position
	newest    int64
	divisible bool
}

// finite is a task that reads its splits one after another.
type finite struct {
	*splitting
	env    connector.SourceEnv
	splits []split
	reader *format.Reader
	clock  format.Clock
	// reading is set once the reader is within splits[0].
	reading bool

	path    string
	file    *os.File
	mark    mark
	index   *blockIndex
	release func()
}

func (s *splitting) open(env connector.SourceEnv) (connector.Source, error) {
	paths, err := env.Host.Files.Glob(s.pattern)
	if err != nil {
		return nil, err
	}
	t := &finite{splitting: s, env: env, reader: s.layout.NewReader(), clock: s.layout.NewClock()}
	t.reader.Clock = &t.clock
	begun, err := t.checkBegun(paths)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		f, info, err := openRegular(env.Host.Files, path)
		if err == nil && f != nil {
			begun, err = true, t.addSplits(path, f, info.Size())
			f.Close()
		}
		if err != nil {
			return nil, err
		}
	}
	if !begun && len(paths) > 0 {
		return nil, connector.Fail(fmt.Errorf("%s is a folder; to read its files, write %[1]s/*", paths[0]))
	} else if !begun {
		return nil, connector.Fail(fmt.Errorf("no file matches %s", s.pattern))
	}
	for _, shard := range env.Shards {
		if shard != nil {
			shard.SetNote(plannedNote, []byte{1})
		}
	}
	return t, nil
}

// checkBegun reports whether any file was planned, and fails if one that was not finished has gone.
func (t *finite) checkBegun(paths []string) (begun bool, err error) {
	for _, shard := range t.env.Shards {
		if shard == nil || shard.Lookup(cursors) == nil {
			continue
		}
		for path, saved := range shard.Lookup(cursors).All {
			var c cursor
			if err := json.Unmarshal(saved, &c); err != nil {
				return false, err
			}
			if begun = true; !c.Done && !slices.Contains(paths, string(path)) {
				return false, fmt.Errorf("%s has gone, and was not read to its end; put it back, or start the job afresh", path)
			}
		}
	}
	return begun, nil
}

func (t *finite) addSplits(path string, f *os.File, size int64) error {
	blocks, divisible := int64(1), t.divisible(path, f)
	if divisible {
		blocks = max(1, (size+t.block()-1)/t.block())
	}
	var saved [connector.SourceShards]cursor
	for block := range blocks {
		shard := t.shardOf(path, block)
		c := &saved[shard]
		if t.env.Shards[shard] == nil {
			continue
		}
		if block < connector.SourceShards {
			var err error
			if *c, err = t.cursorAt(split{path: path, block: block, blocks: blocks}, f, size); err != nil {
				return err
			}
		}
		if block >= c.Block && block < c.Blocks {
			next := split{path: path, block: block, blocks: c.Blocks, newest: tuple.StartOfTime, divisible: divisible}
			if block == c.Block && c.At.Offset > 0 {
				next.at, next.newest = c.At, c.Newest
			}
			t.splits = append(t.splits, next)
		}
	}
	return nil
}

// cursorAt returns the cursor of the shard that a split belongs to, and plans the file if that shard is new.
func (t *finite) cursorAt(first split, f *os.File, size int64) (c cursor, err error) {
	shard := t.env.Shards[t.shardOf(first.path, first.block)]
	if shard.Note(plannedNote) == nil {
		c = cursor{Newest: tuple.StartOfTime, Blocks: first.blocks}
		t.mark, err = markOf(f, size)
		t.store(first, c)
		return c, err
	}
	note := shard.Table(cursors).Get(tuple.Hash([]byte(first.path)), []byte(first.path))
	if note == nil {
		return c, nil
	}
	if json.Unmarshal(note, &c) != nil || !c.File.matches(f) {
		return c, replaced(first.path)
	}
	// One clock runs through all of an ordered input, so a file that is finished counts too.
	if t.ordered {
		t.clock.Newest = max(t.clock.Newest, c.Newest)
	}
	return c, nil
}

func replaced(path string) error {
	return fmt.Errorf("%s has been replaced since it was begun; put it back, or start the job afresh", path)
}

func (t *finite) Read(limit int) (progress connector.Progress, err error) {
	if len(t.splits) == 0 {
		return connector.Progress{Watermark: tuple.EndOfTime}, nil
	}
	if !t.reading {
		err = t.enter(t.splits[0])
		t.reading = err == nil
	}
	if err == nil {
		err = t.reader.Read(limit, t.env.Emit, t.env.Reject)
	}
	if errors.Is(err, io.EOF) {
		err = t.leave(t.splits[0])
	} else if _, system := errors.AsType[*fs.PathError](err); err != nil && !system && t.file != nil {
		err = connector.Fail(err)
	}
	// A file that has not been begun may hold any time.
	progress.Watermark = tuple.StartOfTime
	if t.ordered || !t.clock.FollowsRows() || len(t.splits) == 1 && t.reading {
		progress.Watermark = t.clock.Watermark()
	}
	return progress, err
}

func (t *finite) enter(s split) error {
	if s.path != t.path {
		if err := t.openFile(s.path); err != nil {
			return err
		}
	}
	if t.clock.FollowsRows() && !t.ordered {
		t.clock.Newest = tuple.StartOfTime
	}
	t.clock.Newest, t.reader.Stop = max(t.clock.Newest, s.newest), math.MaxInt64
	if !s.divisible {
		return t.reader.Skip(s.at.Offset)
	}
	start := s.at
	if start.Offset == 0 {
		var err error
		if start, err = t.index.start(s.block, t.block(), t.file, t.reader); err != nil {
			return err
		}
	}
	if start != t.reader.Position {
		t.reader.Move(from(t.file, start.Offset), start)
	}
	t.reader.Stop = (s.block + 1) * t.block()
	return nil
}

func (t *finite) openFile(path string) (err error) {
	t.Close()
	if t.file, err = t.env.Host.Files.Open(path); err != nil {
		return err
	}
	info, err := t.file.Stat()
	if err == nil {
		t.mark, err = markOf(t.file, info.Size())
	}
	var in io.Reader
	if err == nil {
		in, t.release, err = text(path, t.file, t.layout)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	t.reader.Start(path, in)
	if err := t.reader.Begin(); err != nil {
		return err
	}
	t.path, t.index = path, t.indexOf(path, info)
	t.index.learn(0, t.reader.Position)
	return nil
}

func (t *finite) leave(s split) error {
	if !t.mark.matches(t.file) {
		return replaced(s.path)
	}
	if s.divisible {
		t.index.learn(s.block+1, t.reader.Position)
	}
	t.store(s, cursor{Block: s.block + 1, Newest: t.clock.Newest, Done: s.block+connector.SourceShards >= s.blocks})
	t.splits, t.reading = t.splits[1:], false
	return nil
}

func (t *finite) store(s split, c cursor) {
	c.File, c.Blocks = t.mark, s.blocks
	note, _ := json.Marshal(c)
	t.env.Shards[t.shardOf(s.path, s.block)].Table(cursors).Put(tuple.Hash([]byte(s.path)), []byte(s.path), note)
}

func (t *finite) Save() {
	if t.reading {
		t.store(t.splits[0], cursor{Block: t.splits[0].block, At: t.reader.Position, Newest: t.clock.Newest})
	}
}

func (t *finite) Close() error {
	if t.release != nil {
		t.release()
	}
	if t.file != nil {
		t.file.Close()
	}
	t.path, t.file, t.release = "", nil, nil
	return nil
}
