package migrate

import (
	"context"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// Cut sends a loop's deltas to their copies, this node's own among them.
func (r *run) Cut(chunks []state.Chunk, kind cluster.BarrierKind) {
	p := r.part
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(chunks) == 0 || p.activeRun(r.generation) != r || r.attempt != p.member.Job.Attempt {
		return
	}
	point := chunks[0].Point
	if kind == cluster.Switch {
		p.hearSwitch(point)
	}
	if len(p.cuts) > 0 && p.cuts[0].Point != point {
		p.cuts = nil
	}
	p.cuts = append(p.cuts, chunks...)
	p.dispatch(chunks, "")
}

// dispatch queues chunks for each of their recipients, or only for one.
func (p *part) dispatch(chunks []state.Chunk, only string) {
	for _, c := range chunks {
		for _, node := range p.member.Job.Recipients(c.Shard) {
			switch {
			case only != "" && node != only:
			case node == p.node.Name:
				p.unwritten = append(p.unwritten, c)
				p.disk.Ring()
			default:
				courier := p.courier(node)
				courier.queue = append(courier.queue, c)
				courier.bell.Ring()
			}
		}
	}
}

// redirectCuts follows a new record: it forgets deltas that are past, and sends the others to any new copies.
func (p *part) redirectCuts(old *protocol.Job) {
	j := p.member.Job
	past := func(c state.Chunk) bool { return c.Point.Attempt < j.Attempt || !c.Point.After(j.Committed) }
	p.cuts = slices.DeleteFunc(p.cuts, past)
	recopy := j.Recopies != old.Recopies
	var involved []string
	if len(p.couriers) > 0 && (recopy || !j.Held.Equal(old.Held)) {
		involved = j.Nodes()
	}
	maps.DeleteFunc(p.couriers, func(node string, c *courier) bool {
		// A copy that falls more than an epoch behind fetches what it missed, so a queue stays bounded.
		c.queue = slices.DeleteFunc(c.queue, func(c state.Chunk) bool { return j.Committed.After(c.Point) })
		// A new attempt gets new streams, as the old ones may be stuck behind whatever ended the last.
		gone := j.Attempt != old.Attempt || j.Phase != protocol.Running || involved != nil && !slices.Contains(involved, node)
		if gone {
			c.cancel()
		}
		return gone
	})
	if recopy && j.Phase == protocol.Running {
		p.dispatch(p.cuts, "")
	}
}

// courier takes one job's deltas to one node, and sends those of the epoch in flight again if its stream breaks.
type courier struct {
	cancel context.CancelFunc
	bell   Bell
	queue  []state.Chunk
}

const redialPause = 100 * time.Millisecond

func (p *part) courier(node string) *courier {
	if c := p.couriers[node]; c != nil {
		return c
	}
	ctx, cancel := context.WithCancel(p.ctx)
	c := &courier{cancel: cancel, bell: NewBell()}
	p.couriers[node] = c
	p.busy.Go(func() {
		for p.carry(ctx, node, c); pause(ctx, redialPause); p.carry(ctx, node, c) {
			p.mu.Lock()
			if ctx.Err() == nil {
				c.queue = nil
				p.dispatch(p.cuts, node)
			}
			p.mu.Unlock()
		}
	})
	return c
}

// carry sends a courier's queue over one stream, until that breaks.
func (p *part) carry(ctx context.Context, node string, c *courier) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, frames, err := open(ctx, p.node.Dial, node, transport.Copy, p.view().Job.Incarnation)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	p.busy.Go(func() {
		// Nothing comes back but the end of the stream.
		_, _ = frames.Read()
		cancel()
	})
	for ctx.Err() == nil {
		p.mu.Lock()
		s := shipment{Version: p.member.Job.Version, Switched: p.switched}
		count := 0
		for size := 0; count < len(c.queue) && size < shipmentBytes; count++ {
			size += len(c.queue[count].Data)
		}
		s.Chunks = slices.Clone(c.queue[:count])
		c.queue = slices.Delete(c.queue, 0, count)
		p.mu.Unlock()
		if count == 0 {
			c.bell.Wait(ctx, forever)
		} else if s.send(frames, func(int) {}) != nil {
			return
		}
	}
}

func (n *Node) serveCopy(ctx context.Context, conn net.Conn) error {
	frames := transport.NewFrames(conn, FrameLimit)
	var incarnation uint64
	if err := frames.Receive(&incarnation); err != nil {
		return err
	}
	for {
		s, err := receiveShipment(frames, func() {})
		if err != nil {
			return err
		}
		p, err := n.await(ctx, incarnation, s.Version)
		if err != nil {
			return err
		}
		p.receive(s)
	}
}

func (p *part) receive(s shipment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hearSwitch(s.Switched)
	for _, c := range s.Chunks {
		if p.member.Accepts(c.Shard, c.Point) {
			p.applyToStandby(c)
			p.unwritten = append(p.unwritten, c)
		}
	}
	// A disk that is behind lets go of what has committed without it, and fetches that later.
	committed := p.member.Job.Committed
	p.unwritten = slices.DeleteFunc(p.unwritten, func(c state.Chunk) bool { return committed.After(c.Point) })
	p.disk.Ring()
}
