package store

import (
	"bytes"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
)

// fakeDisk keeps apart what was written and what was synced. Each change is a step, which may be made to fail.
type fakeDisk struct {
	mu            sync.Mutex
	names, synced map[string]*fakeFile
	// before is called ahead of each step, without the lock, and its error fails the step.
	before func(step string) error
}

type fakeFile struct {
	disk         *fakeDisk
	data, synced []byte
	// lost marks where a failed sync gave up on bytes that can still be read, as Linux does.
	lostFrom, lostTo int
}

func newFakeDisk() *fakeDisk {
	return &fakeDisk{
		names: map[string]*fakeFile{}, synced: map[string]*fakeFile{},
		before: func(string) error { return nil },
	}
}

// failFrom lets some steps pass and then fails a number of them.
func (d *fakeDisk) failFrom(pass, fail int, cause syscall.Errno) {
	d.before = func(string) error {
		if pass--; pass < 0 && -pass <= fail {
			return cause
		}
		return nil
	}
}

// crash returns the disk after a power cut. Without rng all that was not synced is lost; with it, any part may stay.
func (d *fakeDisk) crash(rng *rand.Rand) *fakeDisk {
	after, names := newFakeDisk(), maps.Clone(d.synced)
	maps.Copy(names, d.names)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		f := d.synced[name]
		if rng != nil && rng.IntN(2) == 0 {
			f = d.names[name]
		}
		if f == nil {
			continue
		}
		data := bytes.Clone(f.synced)
		if extra := len(f.data) - len(data); rng != nil && extra > 0 {
			data = append(data, f.data[len(data):][:rng.IntN(extra+1)]...)
			unsynced := data[len(f.synced):]
			clear(unsynced[:rng.IntN(len(unsynced)+1)/2])
		}
		after.names[name] = &fakeFile{disk: after, data: data, synced: bytes.Clone(data)}
	}
	after.synced = maps.Clone(after.names)
	return after
}

func (d *fakeDisk) step(name string, change func()) error {
	if err := d.before(name); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	return nil
}

func (d *fakeDisk) List() ([]string, error) { return slices.Sorted(maps.Keys(d.names)), nil }

func (d *fakeDisk) Open(name string) (file, int64, error) {
	return d.names[name], int64(len(d.names[name].data)), nil
}

func (d *fakeDisk) Create(name string) (file, error) {
	f := &fakeFile{disk: d}
	return f, d.step("create", func() { d.names[name] = f })
}

func (d *fakeDisk) Rename(from, to string) error {
	return d.step("rename", func() {
		d.names[to] = d.names[from]
		delete(d.names, from)
	})
}

func (d *fakeDisk) Remove(name string) error {
	var f *fakeFile
	if err := d.step("remove", func() { f = d.names[name]; delete(d.names, name) }); err != nil || f != nil {
		return err
	}
	return fs.ErrNotExist
}

func (d *fakeDisk) Sync() error {
	return d.step("sync folder", func() { d.synced = maps.Clone(d.names) })
}

func (f *fakeFile) ReadAt(p []byte, at int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return bytes.NewReader(f.data).ReadAt(p, at)
}

func (f *fakeFile) WriteAt(p []byte, at int64) (int, error) {
	err := f.disk.before("write")
	if err != nil {
		p = p[:len(p)/2]
	}
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.data = append(f.data, make([]byte, max(0, int(at)+len(p)-len(f.data)))...)
	return copy(f.data[at:], p), err
}

func (f *fakeFile) Truncate(size int64) error {
	return f.disk.step("truncate", func() { f.data, f.lostFrom, f.lostTo = f.data[:size], 0, 0 })
}

func (f *fakeFile) Sync() error {
	err := f.disk.step("sync", func() {
		f.synced = bytes.Clone(f.data)
		clear(f.synced[f.lostFrom:f.lostTo])
	})
	if err != nil && len(f.data) > len(f.synced) {
		f.lostFrom, f.lostTo = len(f.synced), len(f.data)
	}
	return err
}

func (f *fakeFile) Close() error { return nil }
