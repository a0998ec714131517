package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	globEvery = 200 * time.Millisecond
	// rotationTime is how long a writer may go on with a renamed file, or take to truncate one that it has copied.
	rotationTime = 5 * time.Second
)

// follower is the task that follows all the files. They share shard 0, since rotation moves lines between names.
type follower struct {
	env     connector.SourceEnv
	pattern string
	layout  *format.Layout
	tails   []*tail
	clocks  []*format.Clock
	// turn is the tail to read next, so that none starves the others.
	turn    int
	globbed time.Time
	// copies holds when each file that looks like a copy of a followed one was first seen, by inode.
	copies    map[uint64]time.Time
	watermark int64
	// empty is the clock while there is no file.
	empty format.Clock
}

func openFollower(env connector.SourceEnv, pattern string, layout *format.Layout) (connector.Source, error) {
	shard := env.Shards[0]
	if shard == nil {
		return connector.Splitless{}, nil
	}
	f := &follower{env: env, pattern: pattern, layout: layout, empty: layout.NewClock()}
	f.watermark = connector.SavedNumber(shard, "watermark", tuple.StartOfTime)
	var places []place
	var err error
	if note := shard.Note("places"); note != nil {
		err = json.Unmarshal(note, &places)
	}
	// Files that are still themselves come first, so that none is taken for a copy of another.
	var lost []place
	for _, at := range places {
		if found, failure := f.resume(at, true); !found {
			lost, err = append(lost, at), errors.Join(err, failure)
		}
	}
	for _, at := range lost {
		_, failure := f.resume(at, false)
		err = errors.Join(err, failure)
	}
	if err == nil {
		err = f.discover(time.Now())
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *follower) following(inode uint64) *tail {
	if i := slices.IndexFunc(f.tails, func(t *tail) bool { return t.Inode == inode }); i >= 0 {
		return f.tails[i]
	}
	return nil
}

// resume looks beside a place's path for the same file, or else for a copy with a similar name.
func (f *follower) resume(at place, same bool) (found bool, err error) {
	dir, name := filepath.Split(at.Path)
	names := []string{name}
	if info, err := f.env.Host.Files.Stat(at.Path); err != nil || !same || inodeOf(info) != at.Inode {
		entries, _ := f.env.Host.Files.ReadDir(filepath.Clean(dir))
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	}
	for _, other := range names {
		if !same && (at.Read.End == 0 || !strings.HasPrefix(other, strings.TrimSuffix(name, filepath.Ext(name)))) {
			continue
		}
		file, info, err := openRegular(f.env.Host.Files, dir+other)
		if other == name && err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		} else if file == nil {
			continue
		}
		if inode := inodeOf(info); (inode == at.Inode) == same && f.following(inode) == nil && at.Read.matches(file) {
			at.Path, at.Inode = dir+other, inode
			return true, f.add(file, at)
		}
		file.Close()
	}
	return false, nil
}

func (f *follower) add(file *os.File, at place) error {
	t, err := newTail(f.layout, file, at)
	if err != nil {
		file.Close()
		return err
	}
	f.tails = append(f.tails, t)
	return nil
}

// discover matches the glob again.
func (f *follower) discover(now time.Time) error {
	paths, err := f.env.Host.Files.Glob(f.pattern)
	if err != nil {
		return err
	}
	matched, copies := map[uint64]bool{}, map[uint64]time.Time{}
	for _, path := range paths {
		file, info, err := openRegular(f.env.Host.Files, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if file == nil {
			continue
		}
		inode := inodeOf(info)
		matched[inode] = true
		seen, known := f.copies[inode]
		if !known {
			seen = now
		}
		switch t := f.following(inode); {
		case t != nil:
			t.Path, t.rotated = path, time.Time{}
		case compressed(path) || transcoded(f.layout, file):
			err = fmt.Errorf("%s is compressed or UTF-16, and cannot be followed; write a path that leaves it out", path)
		case now.Sub(seen) < rotationTime && f.isCopy(file, info.Size()):
			copies[inode] = seen
		default:
			if err := f.add(file, place{Path: path, Inode: inode, Newest: tuple.StartOfTime}); err != nil {
				return err
			}
			continue
		}
		if file.Close(); err != nil {
			return err
		}
	}
	for _, t := range f.tails {
		if !matched[t.Inode] && t.rotated.IsZero() {
			t.rotated = now
		}
		t.closing = !matched[t.Inode] && t.drained != nil && min(now.Sub(t.rotated), now.Sub(t.grew)) > rotationTime
	}
	f.globbed, f.copies = now, copies
	return nil
}

// isCopy reports whether a file holds what has been read of a followed one, as far as it goes.
func (f *follower) isCopy(file *os.File, size int64) bool {
	return slices.ContainsFunc(f.tails, func(t *tail) bool {
		read := &t.place.Read
		if size < read.End {
			return holds(file, read.Head[:min(int64(len(read.Head)), size)], 0)
		}
		return read.End > 0 && read.matches(file)
	})
}

func (f *follower) Read(limit int) (progress connector.Progress, err error) {
	now := time.Now()
	if now.Sub(f.globbed) >= globEvery {
		if err := f.discover(now); err != nil {
			return progress, err
		}
	}
	progress.Next = now.Add(connector.Poll)
	for range len(f.tails) {
		f.turn %= len(f.tails)
		t := f.tails[f.turn]
		err := t.poll(limit, &f.env)
		if errors.Is(err, format.ErrWaiting) {
			t.clock.Silent(now)
			f.turn++
			continue
		}
		if progress.Next = (time.Time{}); err == nil {
			f.turn++
		} else if err = f.retire(t, err); err != nil {
			return progress, err
		}
		break
	}
	f.clocks = f.clocks[:0]
	for _, t := range f.tails {
		f.clocks = append(f.clocks, &t.clock)
	}
	if len(f.tails) == 0 {
		f.empty.Silent(now)
		f.clocks = append(f.clocks, &f.empty)
	}
	least, idle := format.Least(f.clocks)
	f.watermark = max(f.watermark, least)
	progress.Watermark, progress.Idle = f.watermark, idle
	return progress, nil
}

// retire stops following a file that has ended, or that was truncated, perhaps after being copied.
func (f *follower) retire(t *tail, cause error) error {
	if !errors.Is(cause, io.EOF) && !errors.Is(cause, errRewritten) {
		return cause
	}
	t.file.Close()
	f.tails = slices.DeleteFunc(f.tails, func(other *tail) bool { return other == t })
	if errors.Is(cause, io.EOF) {
		return nil
	}
	f.turn = len(f.tails)
	if _, err := f.resume(t.saved(), false); err != nil {
		return err
	}
	return f.discover(time.Now())
}

func (f *follower) Save() {
	places := make([]place, len(f.tails))
	for i, t := range f.tails {
		places[i] = t.saved()
	}
	note, _ := json.Marshal(places)
	f.env.Shards[0].SetNote("places", note)
	connector.SaveNumber(f.env.Shards[0], "watermark", f.watermark)
}

func (f *follower) Close() error {
	for _, t := range f.tails {
		t.file.Close()
	}
	f.tails = nil
	return nil
}
