package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/thalweg-io/thalweg/internal/durable"
)

var errHalfRecovered = errors.New("a recovery was begun and not finished")

// recoveryMark is a file that outlasts a recovery that failed or was killed, and keeps the node from starting. To finish
// it unasked would have this log supersede a cluster that may have gone on since.
func recoveryMark(dataDir string) string { return filepath.Join(dataDir, raftFolder, "recovering") }

// rewinding is the machine of a recovery, whose one snapshot takes the place of the log.
type rewinding[S Machine[S, C], C any] struct{ *machine[S, C] }

func (m rewinding[S, C]) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot{m.state.Rewound(rand.Uint64(), time.Now())}, nil
}

// RecoverReplicated makes the stopped node in dataDir the only voter, keeping all that its log holds. It is for a
// quorum that is gone for good: commands that never reached this node are lost. Other nodes of the cluster set
// their own logs aside when they next meet this one.
func RecoverReplicated[S Machine[S, C], C any](dataDir string) error {
	empty := fmt.Errorf("%s holds no cluster to recover; give the --data-dir of an agent that was a member", dataDir)
	if _, err := os.Stat(filepath.Join(dataDir, raftFolder, logFile)); os.IsNotExist(err) {
		return empty
	}
	s, err := openStore(context.Background(), dataDir, "", slog.Default())
	if err != nil {
		return err
	}
	defer s.Close()
	self := s.identity()
	if held, err := raft.HasExistingState(s, s, s.snapshots); err != nil {
		return err
	} else if !held {
		return empty
	}

	if err := durable.Replace(recoveryMark(dataDir), nil); err != nil {
		return err
	}
	// The low half is random, so that of two nodes recovered by mistake one still supersedes the other.
	next := self.Lineage
	next.Generation = (next.Generation>>32+1)<<32 | uint64(rand.Uint32())
	_, unconnected := raft.NewInmemTransport(self.address())
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(self.Name), Address: self.address()}}}
	fsm := rewinding[S, C]{&machine[S, C]{publish: func(S) {}}}
	if err := raft.RecoverCluster(raftConfig(self.Name, s.log), fsm, s, s, s.snapshots, unconnected, alone); err != nil {
		return fmt.Errorf("recover %s: %w", dataDir, err)
	}
	if err := s.setLineage(next); err != nil {
		return err
	}
	if err := os.Remove(recoveryMark(dataDir)); err != nil {
		return err
	}
	return durable.SyncFolder(filepath.Join(dataDir, raftFolder))
}
