package connector

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// ErrNotAllowed is the cause of every refusal by Files.
var ErrNotAllowed = errors.New("jobs may not touch it; start the agent with --allow-path and a folder that holds it")

// Files is the part of a host's file system that jobs may touch. The zero value allows nothing.
// Its methods are those of package os.
type Files struct {
	all  bool
	dirs []string
}

// AllowAll allows every file.
func AllowAll() Files { return Files{all: true} }

// Allow allows what lies under the given folders, which must exist.
func Allow(dirs ...string) (Files, error) {
	var f Files
	for _, dir := range dirs {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return Files{}, fmt.Errorf("--allow-path: %w", err)
		}
		root.Close()
		f.dirs = append(f.dirs, resolved(dir))
	}
	return f, nil
}

// resolved makes a path absolute, and follows its links as far as it exists.
func resolved(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return resolvedParent(path)
	}
	return path
}

func resolvedParent(path string) string {
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}

// within acts on a resolved path. Resolving only chooses the folder: os.Root is what holds if a link changes meanwhile.
func (f Files) within(path, target string, act func(root *os.Root, name string) error) error {
	for _, dir := range f.dirs {
		name, err := filepath.Rel(dir, target)
		if err != nil || !filepath.IsLocal(name) {
			continue
		}
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		defer root.Close()
		if err = act(root, name); err == nil {
			return nil
		}
		// The only error of os.Root that is not the system's is a path that escapes.
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			return fmt.Errorf("%s: %w", path, errno)
		}
		break
	}
	return fmt.Errorf("%s: %w", path, ErrNotAllowed)
}

// OpenFile opens or creates a file.
func (f Files) OpenFile(path string, flag int, perm fs.FileMode) (file *os.File, err error) {
	if f.all {
		return os.OpenFile(path, flag, perm)
	}
	err = f.within(path, resolved(path), func(root *os.Root, name string) (err error) {
		file, err = root.OpenFile(name, flag, perm)
		return err
	})
	return file, err
}

// Open opens a file for reading. It does not wait for the writer of a pipe.
func (f Files) Open(path string) (*os.File, error) {
	return f.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Stat describes a file.
func (f Files) Stat(path string) (info fs.FileInfo, err error) {
	if f.all {
		return os.Stat(path)
	}
	err = f.within(path, resolved(path), func(root *os.Root, name string) (err error) {
		info, err = root.Stat(name)
		return err
	})
	return info, err
}

// MkdirAll makes a folder and its parents.
func (f Files) MkdirAll(path string, perm fs.FileMode) error {
	if f.all {
		return os.MkdirAll(path, perm)
	}
	return f.within(path, resolved(path), func(root *os.Root, name string) error { return root.MkdirAll(name, perm) })
}

// Remove removes a file or an empty folder.
func (f Files) Remove(path string) error {
	if f.all {
		return os.Remove(path)
	}
	return f.within(path, resolvedParent(path), (*os.Root).Remove)
}

// Rename moves a file within one allowed folder.
func (f Files) Rename(from, to string) error {
	if f.all {
		return os.Rename(from, to)
	}
	return f.within(from, resolvedParent(from), func(root *os.Root, name string) error {
		target, err := filepath.Rel(root.Name(), resolvedParent(to))
		if err != nil {
			return err
		}
		return root.Rename(name, target)
	})
}

// ReadDir lists a folder, in name order.
func (f Files) ReadDir(path string) ([]fs.DirEntry, error) {
	dir, err := f.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// Glob lists what matches a pattern of filepath.Match, in name order. A path that exists matches only itself.
// As in a shell, a wildcard does not match a leading dot. Unlike there, a folder that cannot be read is an error.
func (f Files) Glob(pattern string) ([]string, error) {
	_, err := f.Stat(pattern)
	if err == nil {
		return []string{pattern}, nil
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return nil, unlessAbsent(err)
	}
	dirs, err := f.Glob(filepath.Dir(pattern))
	if err != nil {
		return nil, err
	}
	var matches []string
	last := filepath.Base(pattern)
	for _, dir := range dirs {
		entries, err := f.ReadDir(dir)
		if unlessAbsent(err) != nil {
			return nil, err
		}
		for _, entry := range entries {
			if matched, _ := filepath.Match(last, entry.Name()); matched && (entry.Name()[0] != '.' || last[0] == '.') {
				matches = append(matches, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return matches, nil
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
