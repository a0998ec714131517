package migrate

import (
	"context"
	"net"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// FrameLimit bounds a message between nodes.
const FrameLimit = 256 << 20

// Order is what the leader sends a node. Each is also a heartbeat.
type Order struct {
	// Index is the Raft index that the order is current with. A deposed leader's is lower, and is ignored.
	Index uint64
	// Clock comes back in the answer.
	Clock time.Duration
	// Jobs holds the records that have changed since the stream's last order.
	Jobs []*protocol.Job `msgpack:",omitempty"`
	// If Complete is set, Incarnations lists every job that the node has a part in.
	Complete     bool     `msgpack:",omitempty"`
	Incarnations []uint64 `msgpack:",omitempty"`
}

// Answer is what a node sends the leader: an order's echo, or a report.
type Answer struct {
	Boot  uint64
	Clock time.Duration `msgpack:",omitempty"`
	// Moments are those that the stream has yet to carry, so a new leader gets the whole history.
	Moments []cluster.Moment `msgpack:",omitempty"`
	Report  *protocol.Report `msgpack:",omitempty"`
	// Abilities is in a stream's first answer.
	Abilities []string `msgpack:",omitempty"`
}

// serveControl never waits for a job, so that a busy node is not taken for a dead one.
func (n *Node) serveControl(ctx context.Context, conn net.Conn) error {
	frames := transport.NewFrames(conn, FrameLimit)
	answer := Answer{Boot: n.Boot, Abilities: compile.Abilities(n.Host)}
	var sent uint64
	for first := true; ; first = false {
		var order Order
		if err := frames.Receive(&order); err != nil {
			return err
		}
		newLeader := n.obey(ctx, frames, first, order)
		if n.History != nil {
			if answer.Moments = n.History(sent); len(answer.Moments) > 0 {
				sent = answer.Moments[len(answer.Moments)-1].Sequence
			}
		}
		answer.Clock = order.Clock
		if err := frames.Send(answer); err != nil {
			return err
		}
		answer.Abilities = nil
		if newLeader {
			for _, p := range n.allParts() {
				p.repeatReport()
			}
		}
	}
}
