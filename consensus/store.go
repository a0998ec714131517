package consensus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/thalweg-io/thalweg/internal/durable"
)

const (
	raftFolder = "raft"
	logFile    = "log.db"
	// reserve is the disk space that the log takes up front. Bolt reuses its pages, so within this much the log
	// goes on when jobs have filled the disk.
	reserve = 8 << 20
)

// The keys under which Raft stores its last vote.
var voteTermKey, voteCandidateKey = []byte("LastVoteTerm"), []byte("LastVoteCand")

// store is the Raft folder: the log, the votes, the snapshots and the identity.
type store struct {
	*raftboltdb.BoltStore
	snapshots *snapshotStore
	log       *slog.Logger
	// detached ends once the replica can no longer talk to peers.
	detached context.Context
	// voteTerm is that of the vote that Raft is in the middle of storing.
	voteTerm uint64

	mu   sync.Mutex
	self identity
}

// openStore opens or creates the Raft folder of the named node; with no name, whichever node's it is.
func openStore(detached context.Context, dataDir, name string, log *slog.Logger) (*store, error) {
	dir := filepath.Join(dataDir, raftFolder)
	path := filepath.Join(dir, logFile)
	if err := createLog(path); err != nil {
		return nil, fmt.Errorf("create the Raft log: %w", err)
	}
	s := &store{log: log, detached: detached}
	err := survivingDamage(func() (err error) {
		if s.BoltStore, err = openBolt(path); err != nil {
			return err
		}
		if err = s.loadIdentity(name); err != nil {
			return err
		}
		if s.snapshots, err = openSnapshots(dir, log); err != nil {
			return err
		}
		return s.checkWhole()
	})
	if err == nil {
		return s, nil
	}
	if s.BoltStore != nil {
		s.Close()
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use by a running agent; stop it, or choose another --data-dir", dataDir)
	}
	return nil, fmt.Errorf("open %s: %w", dir, err)
}

func openBolt(path string) (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: time.Second}})
}

// createLog makes an empty log with its reserve, unless there is one.
func createLog(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft := path + ".new"
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(draft)); err != nil {
		return err
	}
	bolt, err := openBolt(draft)
	if err != nil {
		return err
	}
	if err := bolt.Close(); err != nil {
		return err
	}
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	// Real zeros, since a hole would reserve nothing. Bolt takes pages past its last one as unused.
	info, err := file.Stat()
	if err == nil {
		// One buffer of the whole size would double the heap that an idle agent grows to.
		zeros := make([]byte, 64<<10)
		for left := reserve - info.Size(); left > 0 && err == nil; left -= int64(len(zeros)) {
			_, err = file.Write(zeros[:min(left, int64(len(zeros)))])
		}
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return errors.Join(durable.SyncFolder(filepath.Dir(path)), durable.SyncFolder(filepath.Dir(filepath.Dir(path))))
}

// setAside renames the Raft folder, in place of the one last set aside.
func setAside(dataDir string) error {
	dir := filepath.Join(dataDir, raftFolder)
	if _, err := os.Stat(filepath.Join(dir, logFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.RemoveAll(dir + ".superseded"); err != nil {
		return err
	}
	return os.Rename(dir, dir+".superseded")
}

// SetUint64 holds a vote's term back until its candidate is stored. In Raft's own order, a crash between the two would
// give the new term's vote to the last candidate, however stale its log. In this one it changes only an old term's.
func (s *store) SetUint64(key []byte, value uint64) error {
	if bytes.Equal(key, voteTermKey) {
		s.voteTerm = value
		return nil
	}
	return s.setTerm(key, value)
}

func (s *store) Set(key, value []byte) error {
	err := s.BoltStore.Set(key, value)
	if err == nil && bytes.Equal(key, voteCandidateKey) {
		return s.setTerm(voteTermKey, s.voteTerm)
	}
	return err
}

// setTerm waits for space on a full disk, because Raft panics if it cannot store its term.
func (s *store) setTerm(key []byte, value uint64) error {
	for {
		err := s.BoltStore.SetUint64(key, value)
		s.warn(err)
		if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
			return err
		}
		if !wait(s.detached, time.Second, nil) {
			return nil // nobody can hear of the unsaved term
		}
	}
}

func (s *store) warn(err error) {
	if err != nil {
		s.log.Error("cannot write the Raft log; if the disk is full, free some space", "error", err)
	}
}

// raftLogger passes on what Raft logs at debug level: it calls every unreachable peer an error, many times a second.
func raftLogger(log *slog.Logger) hclog.Logger {
	if !log.Enabled(context.Background(), slog.LevelDebug) {
		return hclog.NewNullLogger()
	}
	output := slog.NewLogLogger(log.Handler(), slog.LevelDebug).Writer()
	return hclog.New(&hclog.LoggerOptions{Name: "raft", Output: output, DisableTime: true})
}
