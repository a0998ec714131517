package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/monitor"
)

// ErrNotLeader reports that this node does not lead, or stopped leading before the outcome was known.
var ErrNotLeader = errors.New("this node is not the leader")

// Members is what consensus needs of a *monitor.Membership: addresses, and each node's Expect and NoVote.
type Members interface {
	Members() []cluster.Node
	Member(name string) (cluster.Node, bool)
	Changed() <-chan struct{}
	// TryAll returns once every address that may hold another member has been tried.
	TryAll(context.Context)
}

// Config describes this node's part in consensus.
type Config struct {
	Mesh    *transport.Mesh
	Members Members
	// DataDir is the agent's folder. The log is kept in "raft" inside it.
	DataDir string
	Logger  *slog.Logger

	tune func(*raft.Config) // for tests
	// silenceScale lets tests reach policy.VoterGrace sooner.
	silenceScale time.Duration
}

// Node is the part of consensus that does not depend on what is replicated.
type Node struct {
	config  Config
	name    string
	log     *slog.Logger
	changed monitor.Signal // state or leader
	roles   monitor.Signal // leader or this node's role
	replica atomic.Pointer[replica]
	used    atomic.Bool // a command has changed the state

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newNode(config Config) *Node {
	n := &Node{config: config, name: config.Mesh.Name(), log: cmp.Or(config.Logger, slog.Default())}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

func (n *Node) start(newMachine func() raft.FSM) error {
	first, err := openReplica(n, newMachine())
	if err != nil {
		return err
	}
	n.replica.Store(first)
	n.running.Go(func() { n.supervise(newMachine) })
	n.running.Go(func() {
		for {
			conn, err := n.config.Mesh.Listener(transport.Raft).Accept()
			if err != nil {
				return
			}
			n.running.Go(func() { n.replica.Load().serve(conn.(*transport.Conn)) })
		}
	})
	return nil
}

// supervise runs the replica, and starts an empty one in its place when it is superseded or gives way.
func (n *Node) supervise(newMachine func() raft.FSM) {
	for first := true; ; first = false {
		ended := n.replica.Load()
		if ended.run(first); n.ctx.Err() != nil {
			return
		}
		// A command that was applied just as an empty cluster gave way has been acknowledged, and must stay.
		keep := ended.gaveWay && n.used.Load()
		if !ended.gaveWay {
			n.log.Warn("the cluster was recovered from another node; setting this node's Raft log aside to copy that one")
		}
		for {
			var next *replica
			var err error
			if !keep {
				err = setAside(n.config.DataDir)
			}
			if err == nil {
				next, err = openReplica(n, newMachine())
			}
			if err == nil {
				n.replica.Store(next)
				n.notifyRoles()
				break
			}
			n.log.Error("cannot start a new Raft log; still trying", "error", err)
			if !wait(n.ctx, 5*time.Second, nil) {
				return
			}
		}
	}
}

func (n *Node) notifyRoles() {
	n.roles.Notify()
	n.changed.Notify()
}

// Changed returns a channel that is closed when the state or the leader next changes. Call it before reading them.
func (n *Node) Changed() <-chan struct{} { return n.changed.Next() }

// Leader returns the name of the leader as this node last heard it, or "" if it knows none.
func (n *Node) Leader() string {
	_, id := n.replica.Load().raft.LeaderWithID()
	return string(id)
}

// Voters returns the names of the voters, sorted.
func (n *Node) Voters() []string { return slices.Sorted(slices.Values(n.replica.Load().voters())) }

// Lead calls lead once for each term in which this node leads, when State holds all that earlier leaders
// committed. The context it passes ends with the term. Calls never overlap. Lead returns when ctx ends or the
// node is closed. A leader that is cut off may take a few seconds to find out, but commits nothing meanwhile.
func (n *Node) Lead(ctx context.Context, lead func(ctx context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	for ctx.Err() == nil {
		changed := n.roles.Next()
		core := n.replica.Load().raft
		if term := core.CurrentTerm(); leads(core, term) {
			n.leadTerm(ctx, func() bool { return leads(core, term) }, lead)
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func leads(core *raft.Raft, term uint64) bool {
	return core.State() == raft.Leader && core.CurrentTerm() == term
}

func (n *Node) leadTerm(ctx context.Context, lasts func() bool, lead func(ctx context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for changed := n.roles.Next(); lasts(); changed = n.roles.Next() {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}()
	if n.await(ctx, func(core *raft.Raft) raft.Future { return core.Barrier(0) }) == nil && lasts() {
		lead(ctx)
		<-ctx.Done()
	}
}

// Verify returns nil if a quorum confirms now that this node leads. It commits an empty entry, because Raft's own
// VerifyLeader counts the answers of nodes that have no vote.
func (n *Node) Verify(ctx context.Context) error {
	return n.await(ctx, func(core *raft.Raft) raft.Future { return core.Barrier(0) })
}

// TransferLeadership hands leadership to the most current voter that answers, and returns once this node has
// stepped down. It does nothing if this node does not lead, and fails if no other voter answers.
func (n *Node) TransferLeadership(ctx context.Context) error {
	r := n.replica.Load()
	if r.raft.State() != raft.Leader {
		return nil
	}
	answers := r.surveyVoters(ctx)
	if len(answers) == 0 {
		return errors.New("no other voter answers, so none can take over as leader")
	}
	heir := slices.MaxFunc(answers, compareLogs)
	err := n.await(ctx, func(core *raft.Raft) raft.Future {
		return core.LeadershipTransferToServer(raft.ServerID(heir.Name), heir.address())
	})
	if errors.Is(err, ErrNotLeader) {
		return nil
	}
	return err
}

// Remove takes a node that is gone out of Raft at once, even the dead voter of three that the leader would keep.
// Only the leader can. If the node runs again, it is added again.
func (n *Node) Remove(ctx context.Context, name string) error {
	if name == n.name || len(n.replica.Load().peers.survey(ctx, []string{name})) > 0 {
		return fmt.Errorf("%w: stop %s first", monitor.ErrNodeAlive, name)
	}
	return n.await(ctx, func(core *raft.Raft) raft.Future { return core.RemoveServer(raft.ServerID(name), 0, 0) })
}

// Close stops this node's part in consensus and ends Lead. The mesh's Raft service cannot be used again.
func (n *Node) Close() error {
	n.cancel()
	err := n.config.Mesh.Listener(transport.Raft).Close()
	n.running.Wait()
	return err
}

// await asks Raft for something and waits for the outcome. Raft's own timeouts cover only the asking.
func (n *Node) await(ctx context.Context, ask func(*raft.Raft) raft.Future) error {
	for ctx.Err() == nil {
		r := n.replica.Load()
		outcome := make(chan error, 1)
		go func() { outcome <- r.outcome(ask(r.raft)) }()
		select {
		case err := <-outcome:
			switch {
			case errors.Is(err, raft.ErrLeadershipTransferInProgress): // which may fail, leaving this node the leader
				wait(ctx, 5*time.Millisecond, nil)
			case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipLost), errors.Is(err, raft.ErrRaftShutdown):
				return ErrNotLeader
			default:
				return err
			}
		case <-r.ctx.Done():
			return ErrNotLeader
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// wait pauses for d, or until woken, and reports whether ctx is still live.
func wait(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
