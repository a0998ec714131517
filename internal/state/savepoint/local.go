package savepoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

const partialSuffix = ".partial"

// Files is the part of the local file system that savepoints may use. Its methods behave as those of package os.
type Files interface {
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
	MkdirAll(name string, perm fs.FileMode) error
	Rename(from, to string) error
	Remove(name string) error
}

// local keeps objects as files, readable by their owner only since they hold tuples.
type local struct{ files Files }

func (l local) put(ctx context.Context, key string, data []byte, replace bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := l.makeFolder(path.Dir(key)); err != nil {
		return err
	}
	partial := path.Join(path.Dir(key), rand.Text()+partialSuffix)
	f, err := l.files.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = errors.Join(err, f.Sync(), f.Close())
	if err == nil && replace {
		err = l.files.Rename(partial, key)
	} else if err == nil {
		err = l.renameIfAbsent(partial, key)
	}
	if err != nil {
		_ = l.files.Remove(partial)
		return err
	}
	return l.syncFolder(path.Dir(key))
}

// renameIfAbsent holds a lock between its look and its rename. A hard link would need none, but many shared file
// systems have no such links.
func (l local) renameIfAbsent(from, to string) error {
	lock, err := l.files.OpenFile(to+partialSuffix, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrExists
	} else if err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	if !l.absent(to) {
		err = fs.ErrExist
	} else if err := l.files.Rename(from, to); err != nil {
		return err // the lock's file stays, or two writers could each lock one of that name
	}
	_ = l.files.Remove(to + partialSuffix)
	return err
}

func (l local) open(name string) (*os.File, error) { return l.files.OpenFile(name, os.O_RDONLY, 0) }

func (l local) absent(name string) bool {
	f, err := l.open(name)
	if err == nil {
		f.Close()
	}
	return errors.Is(err, fs.ErrNotExist)
}

// makeFolder makes a folder and its parents so that they outlast a crash.
func (l local) makeFolder(folder string) error {
	if folder == "/" || !l.absent(folder) {
		return nil
	}
	if err := l.makeFolder(path.Dir(folder)); err != nil {
		return err
	}
	if err := l.files.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	return l.syncFolder(path.Dir(folder))
}

func (l local) syncFolder(folder string) error {
	f, err := l.open(folder)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

func (l local) get(ctx context.Context, key string, _ int64) (io.ReadCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return l.open(key)
}

func (l local) list(_ context.Context, folder string) ([]string, error) {
	f, err := l.open(folder)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

func (l local) remove(_ context.Context, key string) error {
	if err := l.files.Remove(key); err != nil {
		return err
	}
	return l.syncFolder(path.Dir(key))
}

func (l local) removeFolder(folder string) { _ = l.files.Remove(folder) }
