package store

import (
	"errors"
	"io/fs"
	"syscall"
)

// Sync leaves out the file's times, which nothing reads.
func (f dataFile) Sync() error {
	for {
		switch err := syscall.Fdatasync(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EINTR):
			return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}
