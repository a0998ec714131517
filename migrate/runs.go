package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// runs is what a part has started.
type runs struct {
	// active holds the current run, then the move's.
	active []*run
	// flows holds the counts of the runs of this attempt that are over.
	flows map[string]cluster.Flow
}

// run is one generation's tasks on this node. It is also their engine.Keeper.
type run struct {
	// Run is nil if the job cannot run here.
	*engine.Run
	refusal    error
	spec       []byte
	part       *part
	attempt    uint32
	generation uint32
	stopped    context.CancelFunc
	// arrivals are the shards that a move brings here; received is their size, and pause how long the handover took.
	arrivals cluster.ShardSet
	moving   bool
	received int64
	pause    time.Duration
}

func (p *part) activeRun(generation uint32) *run {
	if at := slices.IndexFunc(p.runs.active, func(r *run) bool { return r.generation == generation }); at >= 0 {
		return p.runs.active[at]
	}
	return nil
}

func (p *part) followRuns() {
	j, wanted := p.member.Job, p.member.Runs()
	p.stopRuns(wanted)
	for _, plan := range wanted {
		r := p.activeRun(plan.Generation)
		if r == nil {
			r = p.startRun(plan)
			p.runs.active = append(p.runs.active, r)
			p.changed.signal()
		}
		if r.Run == nil {
			continue
		}
		r.Commit(j.Committed)
		if j.Barrier != nil && plan.Generation == j.Run.Generation {
			r.Barrier(j.Barrier.Point, j.Barrier.Kind)
		}
	}
}

func (p *part) stopRuns(except []protocol.Run) {
	p.runs.active = slices.DeleteFunc(p.runs.active, func(r *run) bool {
		if slices.ContainsFunc(except, func(plan protocol.Run) bool { return plan.Generation == r.generation }) {
			return false
		}
		if r.Run != nil {
			r.stopped()
			if committed := p.member.Job.Committed; committed.Attempt == r.attempt {
				r.Commit(committed) // for its sources to acknowledge
			}
			r.Stop()
			if r.attempt == p.member.Job.Attempt {
				p.runs.flows = cluster.SumFlows(p.runs.flows, r.Status().Flows)
			}
			p.busy.Go(func() { _ = r.Wait() })
		}
		return true
	})
}

// compile shares the graph of a run with the same program, which lets the two share open sources and sinks.
func (p *part) compile(spec []byte) (*engine.Graph, error) {
	for _, r := range p.runs.active {
		if r.Run != nil && bytes.Equal(r.spec, spec) {
			return r.Graph, nil
		}
	}
	decoded, err := job.Decode(spec)
	if err != nil {
		return nil, err
	}
	return compile.Compile(decoded, p.node.Setting)
}

// checkSignatures refuses state that the release which took the job lays out otherwise than this one would.
func checkSignatures(compiled, recorded []cluster.Demand) error {
	for i, d := range recorded {
		if d.Shards > 0 && (i >= len(compiled) || compiled[i].Signature != d.Signature) {
			return fmt.Errorf("%s: its state has a format that this release does not read (%s); "+
				"run the release that the job was submitted to, or a newer one, then resume", d.Name, d.Signature)
		}
	}
	return nil
}

func (p *part) startRun(plan protocol.Run) *run {
	j, n := p.member.Job, p.node
	r := &run{
		part: p, spec: plan.Program.Spec, attempt: j.Attempt, generation: plan.Generation, arrivals: cluster.ShardSet{},
	}
	graph, err := p.compile(plan.Program.Spec)
	if err == nil {
		err = checkSignatures(graph.Demands(), plan.Program.Demands)
	}
	if err != nil {
		r.refusal = err
		return r
	}
	config := engine.Config{
		Job: j.Name, Graph: graph, Placement: plan.Placement, Node: n.Name, Host: n.Host, Started: j.Started, Cores: n.cores,
		Deadline: plan.Program.Goals.Deadline,
		Keeper:   r, UncommittedLimit: n.UncommittedLimit, Changed: p.duties.Ring, Rejected: n.Rejected,
		KeptRejects: p.keptRejects, ReplayFirst: j.Replays() && plan.Generation == j.Run.Generation, Taps: &p.taps,
		Rewound: j.Rewound && plan.Generation == j.Run.Generation,
	}
	if r.moving = plan.Generation != j.Run.Generation; r.moving {
		for id := range j.Arrivals {
			r.arrivals.Add(id)
		}
		if current := p.activeRun(j.Run.Generation); current != nil {
			config.Previous = current.Run
		}
	}
	r.Run = engine.Start(config)
	var ctx context.Context
	ctx, r.stopped = context.WithCancel(p.ctx)
	for _, peer := range plan.Placement.Nodes() {
		if peer != n.Name {
			p.busy.Go(func() { r.link(ctx, peer, dataHello{j.Incarnation, j.Version, plan.Generation, n.Name}) })
		}
	}
	return r
}

// dataHello opens a data link.
type dataHello struct {
	Incarnation, Version uint64
	Generation           uint32
	From                 string
}

// A link that is not open after this long counts as broken.
const linkPatience = 5 * time.Second

// link sees to the run's link with one peer. Of the two, the first by name dials.
func (r *run) link(ctx context.Context, peer string, hello dataHello) {
	opening, cancel := context.WithTimeout(ctx, linkPatience)
	defer cancel()
	if hello.From < peer {
		if conn, _, err := open(opening, r.part.node.Dial, peer, transport.Data, hello); err == nil {
			r.Attach(peer, conn)
			return
		}
	} else {
		<-opening.Done()
	}
	if ctx.Err() == nil && !r.Attached(peer) {
		r.Break(peer)
	}
}

// open dials a node and sends the stream's first message.
func open(ctx context.Context, dial Dialer, node string, s transport.Service, first any) (net.Conn, *transport.Frames, error) {
	conn, err := dial(ctx, node, s)
	if err != nil {
		return nil, nil, err
	}
	frames := transport.NewFrames(conn, FrameLimit)
	if err := frames.Send(first); err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return conn, frames, nil
}

var errRunOver = errors.New("that run is over")

func (n *Node) serveData(ctx context.Context, conn net.Conn) error {
	var hello dataHello
	if err := transport.NewFrames(conn, FrameLimit).Receive(&hello); err != nil {
		return err
	}
	p, err := n.await(ctx, hello.Incarnation, hello.Version)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := func(plan protocol.Run) bool { return plan.Generation == hello.Generation }
	err = p.changed.until(p.ctx, &p.mu, func() bool {
		return p.activeRun(hello.Generation) != nil || !slices.ContainsFunc(p.member.Runs(), wanted)
	})
	r := p.activeRun(hello.Generation)
	if err != nil || r == nil || r.Run == nil {
		return errRunOver
	}
	r.Attach(hello.From, conn)
	return nil
}

func (p *part) reportRuns() (reports []protocol.RunReport, flows map[string]cluster.Flow) {
	flows = p.runs.flows
	for _, r := range p.runs.active {
		if r.Run == nil {
			reports = append(reports, protocol.RunReport{Generation: r.generation, Problem: r.refusal.Error()})
			continue
		}
		s := r.Status()
		if r.moving && s.Running && r.pause == 0 && p.switched.After(p.member.Job.Committed) {
			r.pause = time.Since(p.switchedAt)
		}
		report := protocol.RunReport{
			Generation: r.generation, Linked: s.Linked, Running: s.Running, Cut: s.Cut, Ended: s.Ended,
			Rejected: s.Rejected, Published: s.Published, Hurry: s.Hurry, Broken: s.Broken,
			Fatal: engine.IsFatal(s.Problem), Received: r.received, Pause: r.pause, Loads: s.Loads,
		}
		if s.Problem != nil {
			report.Problem = s.Problem.Error()
		}
		if s.Waiting != nil {
			report.Waiting = s.Waiting.Error()
		}
		reports, flows = append(reports, report), cluster.SumFlows(flows, s.Flows)
	}
	return reports, flows
}
