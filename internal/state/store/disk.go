package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/thalweg-io/thalweg/internal/durable"
)

// disk is one folder. Changes to its names last only once it is synced, and changes to a file once that is.
type disk interface {
	List() ([]string, error)
	Open(name string) (f file, size int64, err error)
	Create(name string) (file, error)
	Rename(from, to string) error
	Remove(name string) error
	Sync() error
}

type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

type folder string

type dataFile struct{ *os.File }

// makeFolder makes a folder and its parents so that they outlast a crash.
func makeFolder(dir string) error {
	parent := filepath.Dir(filepath.Clean(dir))
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err := makeFolder(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return folder(parent).Sync()
}

func (d folder) path(name string) string { return filepath.Join(string(d), name) }

func (d folder) List() ([]string, error) {
	f, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

func (d folder) Open(name string) (file, int64, error) {
	info, err := os.Stat(d.path(name))
	if err != nil {
		return nil, 0, err
	}
	f, err := os.Open(d.path(name))
	return dataFile{f}, info.Size(), err
}

func (d folder) Create(name string) (file, error) {
	f, err := os.OpenFile(d.path(name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	return dataFile{f}, err
}

func (d folder) Rename(from, to string) error { return os.Rename(d.path(from), d.path(to)) }

func (d folder) Remove(name string) error { return os.Remove(d.path(name)) }

func (d folder) Sync() error { return durable.SyncFolder(string(d)) }
