// Package consensus keeps one state replicated across the agents, by Raft, on disk and over the mesh.
//
// Every agent follows the log; the leader makes three or five of them voters. A cluster forms once, when the
// expected number of agents have met and none of them belongs to one. An agent that lost its disk never votes as
// its former self, and a cluster of one that holds nothing gives way to any other that it meets. A leader that dies is
// replaced in a few round trips, and one that freezes within a second.
package consensus

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/vmihailenco/msgpack/v5"
)

const (
	// formatVersion is the version of entries, snapshots and the Raft folder.
	formatVersion = 1
	// MaxCommand is the largest encoded command, in bytes. A larger one would hold up those behind it.
	MaxCommand = 1 << 20
)

// Machine is an immutable state S that commands of type C advance. Its zero value is the empty state. Apply must
// be deterministic, and both types must survive MessagePack.
type Machine[S, C any] interface {
	Apply(index uint64, command C) (S, error)
	// Rewound returns the state to go on from after RecoverReplicated, which may have lost its last commands.
	Rewound(random uint64, now time.Time) S
}

// Replicated is a Node together with the state that it replicates.
type Replicated[S Machine[S, C], C any] struct {
	*Node
	state atomic.Pointer[S]
}

// OpenReplicated starts this node's part in replicating a state. It does not wait for a leader.
func OpenReplicated[S Machine[S, C], C any](config Config) (*Replicated[S, C], error) {
	if _, err := os.Stat(recoveryMark(config.DataDir)); err == nil {
		return nil, fmt.Errorf("%w: run `thalweg recover` on %s again; or, if the cluster has gone on without this node, "+
			"delete %s", errHalfRecovered, config.DataDir, filepath.Join(config.DataDir, raftFolder))
	}
	r := &Replicated[S, C]{Node: newNode(config)}
	r.state.Store(new(S))
	publish := func(state S) {
		r.state.Store(&state)
		r.used.Store(true)
		r.changed.Notify()
	}
	if err := r.start(func() raft.FSM { return &machine[S, C]{publish: publish} }); err != nil {
		return nil, err
	}
	return r, nil
}

// State returns this node's copy of the state, without waiting or locking. Inside Lead it is current. On a
// follower it trails by up to 0.25 s, and after a start it is old or empty until a leader has been heard.
func (r *Replicated[S, C]) State() S { return *r.state.Load() }

// Apply commits a command, and returns once State shows it. If the state refuses the command, it stays as it was
// and its error is returned unchanged. After ErrNotLeader or the end of ctx, the command may yet take effect.
func (r *Replicated[S, C]) Apply(ctx context.Context, command C) error {
	entry, err := encode(command)
	if err != nil {
		return err
	}
	if len(entry) > MaxCommand {
		return fmt.Errorf("the change takes %d bytes, and the cluster's log accepts %d", len(entry), MaxCommand)
	}
	var applied raft.ApplyFuture
	err = r.await(ctx, func(core *raft.Raft) raft.Future {
		applied = core.Apply(entry, 0)
		return applied
	})
	if err == nil {
		err, _ = applied.Response().(error)
	}
	return err
}

// machine is the raft.FSM of a Machine. Raft calls it from one goroutine.
type machine[S Machine[S, C], C any] struct {
	state   S
	publish func(S)
}

func (m *machine[S, C]) Apply(entry *raft.Log) any {
	var command C
	if err := decode(entry.Data, &command); err != nil {
		// To skip a committed entry would be to differ from the other nodes for good.
		panic(fmt.Sprintf("entry %d of the Raft log is unreadable (%v); delete the raft folder to copy it anew",
			entry.Index, err))
	}
	next, err := m.state.Apply(entry.Index, command)
	if err != nil {
		return err
	}
	m.state = next
	m.publish(next)
	return nil
}

func (m *machine[S, C]) Snapshot() (raft.FSMSnapshot, error) { return snapshot{m.state}, nil }

func (m *machine[S, C]) Restore(from io.ReadCloser) error {
	encoded, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	var state S
	if err := decode(encoded, &state); err != nil {
		return err
	}
	m.state = state
	m.publish(state)
	return nil
}

type snapshot struct{ state any }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	encoded, err := encode(s.state)
	if err == nil {
		_, err = sink.Write(encoded)
	}
	return err // Raft closes or cancels the sink
}

func (snapshot) Release() {}

func encode(v any) ([]byte, error) {
	encoded := bytes.NewBuffer([]byte{formatVersion})
	err := msgpack.NewEncoder(encoded).Encode(v)
	return encoded.Bytes(), err
}

func decode(encoded []byte, v any) error {
	body, ok := bytes.CutPrefix(encoded, []byte{formatVersion})
	if !ok {
		return fmt.Errorf("not in format %d: it is damaged, or a newer Thalweg wrote it", formatVersion)
	}
	return msgpack.Unmarshal(body, v)
}
