package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// raftTimeout is Raft's heartbeat timeout, election timeout and lease. It is long enough for any link and load,
	// and only a last resort: elections are called by the watch in election.go.
	raftTimeout = 3 * time.Second
	// An idle leader writes to each follower every one to two beats.
	beat = 120 * time.Millisecond
)

// replica is one life of a Raft log on this node, from its opening until it is closed or superseded.
type replica struct {
	node      *Node
	store     *store
	raft      *raft.Raft
	transport *raftTransport
	peers     *peers
	watch     watch
	pledged   atomic.Bool // to a node that is founding a cluster
	gaveWay   bool        // to another cluster; read once run has returned

	ctx    context.Context
	cancel context.CancelFunc
	detach context.CancelFunc
	// stopped is closed once Raft is told to shut down.
	stopped chan struct{}
}

func raftConfig(name string, log *slog.Logger) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(name)
	config.Logger = raftLogger(log)
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	config.CommitTimeout = beat
	config.BatchApplyCh = true
	config.ShutdownOnRemove = false
	config.NoLegacyTelemetry = true
	// A short log stays within its reserve, and is quick to replay.
	config.SnapshotInterval, config.SnapshotThreshold, config.TrailingLogs = 5*time.Second, 1024, 512
	return config
}

func openReplica(n *Node, fsm raft.FSM) (*replica, error) {
	detached, detach := context.WithCancel(context.Background())
	s, err := openStore(detached, n.config.DataDir, n.name, n.log)
	if err != nil {
		detach()
		return nil, err
	}
	r := &replica{node: n, store: s, detach: detach, stopped: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(n.ctx)
	r.watch.wake = make(chan struct{}, 1)
	r.peers = &peers{replica: r, links: map[string]*link{}}
	r.transport = newRaftTransport(r)
	if err := r.startRaft(fsm); err != nil {
		r.cancel()
		detach()
		return nil, errors.Join(fmt.Errorf("start Raft in %s: %w", n.config.DataDir, err), r.transport.Close(), s.Close())
	}
	return r, nil
}

func (r *replica) startRaft(fsm raft.FSM) error {
	s := r.store
	held, err := raft.HasExistingState(s, s, s.snapshots)
	if err == nil && !held && s.self.Lineage != (lineage{}) {
		err = s.setLineage(lineage{}) // it stopped between taking a lineage and storing anything of it
	}
	if err != nil {
		return err
	}
	r.node.config.Mesh.Belong(s.self.Lineage.Cluster)
	cached, err := raft.NewLogCache(256, s)
	if err != nil {
		return err
	}
	config := raftConfig(r.node.name, r.node.log)
	if tune := r.node.config.tune; tune != nil {
		tune(config)
	}
	if r.raft, err = raft.NewRaft(config, fsm, cached, s, s.snapshots, r.transport); err != nil {
		return err
	}
	// An observer's channel either blocks Raft or drops events; its filter sees them all.
	r.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch event := o.Data.(type) {
		case raft.LeaderObservation:
			if event.LeaderID != "" {
				r.node.log.Info("new leader", "leader", string(event.LeaderID))
			}
			r.node.notifyRoles()
		case raft.RaftState:
			r.node.notifyRoles()
		}
		return false
	}))
	close(r.transport.ready)
	return nil
}

// run does the replica's work until it is cancelled, and then closes it. One that takes the place of a
// superseded log knows that a cluster exists, and may not found another.
func (r *replica) run(mayFound bool) {
	var running sync.WaitGroup
	if mayFound {
		running.Go(r.found)
	}
	running.Go(r.watchLeader)
	running.Go(r.measureVoters)
	running.Go(func() { r.node.Lead(r.ctx, r.keepSeats) })
	<-r.ctx.Done()
	r.transport.Close()
	r.detach()
	stopped := r.raft.Shutdown()
	close(r.stopped)
	running.Wait()
	if err := errors.Join(stopped.Error(), r.store.Close()); err != nil {
		r.node.log.Warn("closing the Raft log", "error", err)
	}
}

// outcome waits for a future. Raft never answers those that are queued for its log or its state machine when it shuts
// down. They can be told of that through an exported field, but their types are not exported.
func (r *replica) outcome(future raft.Future) error {
	if v := reflect.ValueOf(future); v.Kind() == reflect.Pointer {
		v.Elem().FieldByName("ShutdownCh").Set(reflect.ValueOf(r.stopped))
	}
	return future.Error()
}

// servers returns the newest configuration, committed or not.
func (r *replica) servers() []raft.Server { return r.raft.GetConfiguration().Configuration().Servers }

func (r *replica) voters() []string {
	var names []string
	for _, server := range r.servers() {
		if server.Suffrage == raft.Voter {
			names = append(names, string(server.ID))
		}
	}
	return names
}

func (r *replica) isVoter(address raft.ServerAddress) bool {
	return slices.ContainsFunc(r.servers(), func(s raft.Server) bool {
		return s.Address == address && s.Suffrage == raft.Voter
	})
}

// surveyVoters returns the answers of the other voters, leaving out any that only has a voter's name.
func (r *replica) surveyVoters(ctx context.Context) []status {
	return slices.DeleteFunc(r.peers.survey(ctx, r.voters()), func(s status) bool {
		return !r.isVoter(s.address()) || !r.canFollow(s)
	})
}

// adopt binds a log that has no lineage to this one, and reports whether the log now has it.
func (r *replica) adopt(l lineage) bool {
	adopted := r.store.adopt(l)
	r.node.config.Mesh.Belong(r.store.identity().Lineage.Cluster)
	return adopted
}

// canFollow reports whether a peer's log is of this one's lineage, or of none yet.
func (r *replica) canFollow(peer status) bool {
	return peer.Lineage == lineage{} || peer.Lineage == r.store.identity().Lineage
}

// meet ends this replica if the peer's lineage has superseded it.
func (r *replica) meet(peer lineage) {
	if peer.supersedes(r.store.identity().Lineage) {
		r.cancel()
	}
}
