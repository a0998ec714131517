package consensus

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/thalweg-io/thalweg/internal/durable"
)

const (
	raftFolder = "raft"
	logFile    = "log.db"
	// reserve is the disk space that the log takes up front. Bolt reuses its pages, so within this much the log
	// goes on when jobs have filled the disk.
	reserve       = 8 << 20
	keptSnapshots = 2
)

var identityKey = []byte("thalweg identity")

// lineage says which history a log belongs to. Logs of different lineages are never mixed.
type lineage struct {
	// Cluster is drawn when a cluster forms. It is 0 on a node that belongs to none yet.
	Cluster uint64
	// Generation rises with each Recover.
	Generation uint64
}

func (l lineage) supersedes(other lineage) bool {
	return l.Cluster == other.Cluster && l.Generation > other.Generation
}

// identity is stored with the log, so that neither outlives the other.
type identity struct {
	Name string
	// Disk is drawn when the log is created. Raft knows a server by name and disk, so a node that was wiped, and
	// has forgotten its votes and entries, is to Raft a dead server and a new one.
	Disk    uint64
	Lineage lineage
}

// address is what Raft holds for a server. Where that server listens is looked up at each dial.
func (i identity) address() raft.ServerAddress {
	return raft.ServerAddress(strconv.FormatUint(i.Disk, 36) + "@" + i.Name)
}

// store is the Raft folder: the log, the votes, the snapshots and the identity.
type store struct {
	*raftboltdb.BoltStore
	snapshots *raft.FileSnapshotStore
	log       *slog.Logger
	// detached ends once the replica can no longer talk to peers.
	detached context.Context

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
	bolt, err := openBolt(path)
	if errors.Is(err, bbolt.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use by a running agent; stop it, or choose another --data-dir", dataDir)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	s := &store{BoltStore: bolt, log: log, detached: detached}
	if err = s.loadIdentity(name); err == nil {
		s.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, raftLogger(log))
	}
	if err != nil {
		bolt.Close()
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	return s, nil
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

func (s *store) loadIdentity(name string) error {
	encoded, err := s.Get(identityKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		s.self = identity{Name: name, Disk: rand.Uint64()}
		return s.setLineage(lineage{})
	} else if err != nil {
		return err
	}
	if err := decode(encoded, &s.self); err != nil {
		return err
	}
	if name != "" && name != s.self.Name {
		return fmt.Errorf("it belongs to the node %[1]s; start with --name %[1]s, or with another --data-dir", s.self.Name)
	}
	return nil
}

func (s *store) identity() identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.self
}

// adopt binds a log that has no lineage to this one, and reports whether the log now has it.
func (s *store) adopt(l lineage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.self.Lineage == (lineage{}) {
		s.warn(s.setLineage(l))
	}
	return s.self.Lineage == l
}

// setLineage needs s.mu, or a store that is not yet shared.
func (s *store) setLineage(l lineage) error {
	next := s.self
	next.Lineage = l
	encoded, err := encode(next)
	if err == nil {
		err = s.Set(identityKey, encoded)
	}
	if err == nil {
		s.self = next
	}
	return err
}

func (s *store) StoreLogs(entries []*raft.Log) error {
	err := s.BoltStore.StoreLogs(entries)
	s.warn(err)
	return err
}

// SetUint64 waits for space on a full disk, because Raft panics if it cannot store its term.
func (s *store) SetUint64(key []byte, value uint64) error {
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
