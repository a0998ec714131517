package consensus

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/raft"
)

const keptSnapshots = 2

// snapshotStore is Raft's own, but for the folders of unfinished snapshots. That never removes them, and on a full disk
// leaves another every few seconds.
type snapshotStore struct {
	*raft.FileSnapshotStore
	dir string
	// writing is held from Create until Raft closes or cancels the sink, which it always does.
	writing sync.Mutex
}

func openSnapshots(raftDir string, log *slog.Logger) (*snapshotStore, error) {
	files, err := raft.NewFileSnapshotStoreWithLogger(raftDir, keptSnapshots, raftLogger(log))
	return &snapshotStore{FileSnapshotStore: files, dir: filepath.Join(raftDir, "snapshots")}, err
}

func (s *snapshotStore) Create(
	version raft.SnapshotVersion, index, term uint64, servers raft.Configuration, serversIndex uint64, t raft.Transport,
) (raft.SnapshotSink, error) {
	s.writing.Lock()
	entries, _ := os.ReadDir(s.dir) // what cannot be cleared now is tried again next time
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".tmp") {
			_ = os.RemoveAll(filepath.Join(s.dir, entry.Name()))
		}
	}
	sink, err := s.FileSnapshotStore.Create(version, index, term, servers, serversIndex, t)
	if err != nil {
		s.writing.Unlock()
		return nil, err
	}
	return snapshotSink{sink, sync.OnceFunc(s.writing.Unlock)}, nil
}

// reach returns the last index of the newest snapshot that passes its checksum, and of the newest of all.
func (s *snapshotStore) reach() (sound, newest uint64, err error) {
	listed, err := s.List()
	for _, meta := range slices.Backward(listed) {
		newest = meta.Index
		if _, state, err := s.Open(meta.ID); err == nil {
			sound = meta.Index
			state.Close()
		}
	}
	return sound, newest, err
}

type snapshotSink struct {
	raft.SnapshotSink
	ended func()
}

func (s snapshotSink) Close() error {
	defer s.ended()
	return s.SnapshotSink.Close()
}

func (s snapshotSink) Cancel() error {
	defer s.ended()
	return s.SnapshotSink.Cancel()
}
