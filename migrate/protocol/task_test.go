package protocol_test

import (
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// The job reads numbered tuples from two splits, counts them by key and publishes each one.
const (
	source = iota
	counter
	sink

	splits, keys, perSplit = 2, 3, 30
)

func program(sinkName, survive, pin string) protocol.Program {
	return protocol.Program{Spec: []byte(sinkName), Survive: survive, Demands: []cluster.Demand{
		{Name: "in", Shards: splits, Limit: splits, Node: pin},
		{Name: "count", Inputs: []int{source}, Shards: keys, Limit: keys, Max: 2},
		{Name: sinkName, Inputs: []int{counter}, Shards: 1, Limit: 1, IsSink: true},
	}}
}

// value is a shard's state. A source has read count tuples, and a counter has seen that many, those in seen.
// A sink has put out count, of which the last are pending.
type value struct {
	count   int
	seen    uint64
	pending string
}

type barrier struct {
	point cluster.Point
	kind  cluster.BarrierKind
	ended bool
}

// message is a tuple, unless it has a barrier.
type message struct {
	tuple byte
	// refused is set on a reject, which the sink passes on to the store.
	refused bool
	barrier barrier
}

type channelID struct {
	generation       uint32
	vertex, from, to int
}

func (w *world) channel(id channelID) *[]message {
	if w.channels[id] == nil {
		w.channels[id] = new([]message)
	}
	return w.channels[id]
}

// run is one generation's tasks on one node.
type run struct {
	protocol.Run
	part    *part
	tasks   []*task
	links   []link
	broken  string
	problem string
	barrier barrier
	// committed is the last commit that the run was told of.
	committed cluster.Point
}

type link struct {
	peer  *node
	heard time.Duration
	open  bool
}

type task struct {
	*run
	vertex          int
	ids             []cluster.ShardID
	shards          []*replica
	inputs, outputs []*[]message

	opened, halted, over bool
	cut                  barrier
	published            uint64
	// sealed is the sink's last cut: its output up to there may be published once that commits.
	sealed chunk
	// refused is what the store has been sent since its last cut.
	refused []byte
}

func (p *part) run(generation uint32) *run {
	for _, r := range p.runs {
		if r.Generation == generation {
			return r
		}
	}
	return nil
}

func (p *part) followRuns() {
	j, wanted := p.Job, p.Runs()
	p.runs = slices.DeleteFunc(p.runs, func(r *run) bool {
		if slices.ContainsFunc(wanted, func(plan protocol.Run) bool { return plan.Generation == r.Generation }) {
			return false
		}
		for _, t := range r.tasks {
			t.close()
		}
		return true
	})
	for _, plan := range wanted {
		r := p.run(plan.Generation)
		if r == nil {
			r = p.startRun(plan)
			p.runs = append(p.runs, r)
		}
		if r.committed = j.Committed; j.Barrier != nil && plan.Generation == j.Run.Generation {
			r.ask(barrier{point: j.Barrier.Point, kind: j.Barrier.Kind})
		}
	}
}

func (r *run) ask(b barrier) {
	if b.point.After(r.barrier.point) {
		r.barrier = b
	}
}

func (p *part) startRun(plan protocol.Run) *run {
	r, w := &run{Run: plan, part: p}, p.node.w
	for _, name := range plan.Placement.Nodes() {
		if name != p.Node {
			r.links = append(r.links, link{peer: w.node(name), heard: w.now})
		}
	}
	for vertex, layout := range plan.Placement {
		for index, name := range layout.Tasks {
			if name != p.Node {
				continue
			}
			t := &task{run: r, vertex: vertex}
			for shard, owner := range layout.Owners {
				if int(owner) == index {
					t.ids = append(t.ids, cluster.ShardID{State: layout.State, Index: uint16(shard)})
				}
			}
			for i := 0; vertex > source && i < len(plan.Placement[vertex-1].Tasks); i++ {
				t.inputs = append(t.inputs, w.channel(channelID{plan.Generation, vertex, i, index}))
			}
			for i := 0; vertex+1 < len(plan.Placement) && i < len(plan.Placement[vertex+1].Tasks); i++ {
				t.outputs = append(t.outputs, w.channel(channelID{plan.Generation, vertex + 1, index, i}))
			}
			r.tasks = append(r.tasks, t)
		}
	}
	return r
}

func (r *run) step() {
	p, w := r.part, r.part.node.w
	for i := range r.links {
		k := &r.links[i]
		inReach := k.peer.frozen <= w.now && w.joined(p.node.at, k.peer.at)
		switch {
		case inReach && k.peer.part != nil && k.peer.part.run(r.Generation) != nil:
			p.progress = p.progress || !k.open
			k.open, k.heard = true, w.now
		case r.broken == "" && (inReach && k.open || w.now-k.heard > 2*patience):
			r.broken, p.progress = k.peer.Name, true
		}
	}
	for _, t := range r.tasks {
		if !t.over && (t.opened || t.open()) {
			t.publish()
			t.work()
		}
	}
}

func (r *run) report() protocol.RunReport {
	report := protocol.RunReport{
		Generation: r.Generation, Broken: r.broken, Problem: r.problem, Running: true, Ended: true,
		Linked: !slices.ContainsFunc(r.links, func(k link) bool { return !k.open }),
		Cut:    r.tasks[0].cut.point, Published: r.tasks[0].published,
	}
	for _, t := range r.tasks {
		report.Running, report.Ended = report.Running && t.opened, report.Ended && t.cut.ended
		if report.Published = min(report.Published, t.published); report.Cut.After(t.cut.point) {
			report.Cut = t.cut.point
		}
		if t.vertex == store {
			report.Rejected = int64(t.sealed.value.count)
		}
	}
	return report
}

// open borrows the task's shards, as each becomes available.
func (t *task) open() bool {
	p := t.part
	for _, id := range t.ids[len(t.shards):] {
		how, point := p.Begin(t.Generation, id, p.switched)
		if how == protocol.NotYet || p.replica(id).lent {
			return false
		}
		if how == protocol.Unborn {
			p.node.w.checkUnborn(t.Generation, id)
			*p.replica(id) = replica{}
		} else if !p.bring(id, point) {
			return false
		}
		p.replica(id).lent = true
		t.shards = append(t.shards, p.replica(id))
	}
	if t.vertex == source && p.node.unreadable {
		t.problem, t.over, p.progress = "permission denied", true, true
		return false
	}
	if t.vertex == sink {
		t.sealed = t.shards[0].cut
	}
	t.opened, p.progress = true, true
	return true
}

func (t *task) close() {
	for _, r := range t.shards {
		r.lent = false
	}
	t.shards, t.over = nil, true
}

func (t *task) publish() {
	w := t.part.node.w
	if t.published == t.committed.Epoch || t.vertex == sink && w.sinkBlocked > w.now {
		return
	}
	if t.vertex == sink && t.sealed.point.Epoch <= t.committed.Epoch {
		v := &t.shards[0].value
		offset := v.count - len(v.pending)
		if n := t.sealed.value.count - offset; n > 0 {
			w.publish(t.ids[0].State, offset, v.pending[:n])
			v.pending = v.pending[n:]
		}
	}
	t.published, t.part.progress = t.committed.Epoch, true
}

func (t *task) work() {
	if t.vertex == source {
		t.read()
		return
	}
	n, aligned := t.part.node, 0
	b := barrier{ended: true}
	for i, in := range t.inputs {
		if len(*in) == 0 || !n.w.joined(n.at, n.w.node(t.Placement[t.vertex-1].Tasks[i]).at) || n.w.chance(0.2) {
			continue
		}
		for ; len(*in) > 0 && (*in)[0].barrier == (barrier{}); *in = (*in)[1:] {
			t.process((*in)[0])
		}
		if len(*in) > 0 {
			next := (*in)[0].barrier
			aligned, b = aligned+1, barrier{next.point, next.kind, b.ended && next.ended}
			t.ask(next)
		}
	}
	if aligned == len(t.inputs) && (b.kind != cluster.Replay || t.vertex != counter || t.replay(b)) {
		for _, in := range t.inputs {
			*in = (*in)[1:]
		}
		t.pass(b)
	}
}

func (t *task) read() {
	w := t.part.node.w
	if b := t.barrier; b.point != t.cut.point {
		b.ended = !slices.ContainsFunc(t.shards, func(r *replica) bool { return r.value.count < perSplit })
		t.halted = t.halted || b.kind == cluster.Halt
		t.pass(b)
		return
	}
	// The last tuple waits for the end of the input, and the others are spread over the first seconds.
	available := min(int(w.now/heartbeat), perSplit-1)
	if w.now >= w.inputEnds {
		available = perSplit
	}
	for i, r := range t.shards {
		if !t.halted && r.value.count < available && t.canRead(i) {
			tuple := byte(int(t.ids[i].Index)*perSplit + r.value.count)
			r.value.count++
			out := t.outputs[t.Placement[counter].Owners[tuple%keys]]
			*out = append(*out, message{tuple: tuple})
		}
	}
}

func (t *task) process(m message) {
	switch {
	case t.vertex == store:
		t.refused = append(t.refused, m.tuple)
	case t.vertex == counter:
		t.count(m.tuple, false)
	case m.refused:
		*t.outputs[0] = append(*t.outputs[0], m)
	default:
		out := string(rune(m.tuple))
		if t.part.node.w.plant == duplicate && m.tuple == plantedTuple {
			out += out
		}
		t.shards[0].value.count += len(out)
		t.shards[0].value.pending += out
	}
}

func (t *task) shardOf(tuple byte) int {
	return slices.IndexFunc(t.ids, func(id cluster.ShardID) bool { return id.Index == uint16(tuple%keys) })
}

func (t *task) count(tuple byte, replayed bool) {
	if t.part.node.w.plant == loss && tuple == plantedTuple {
		return
	}
	refused := t.refuses(tuple, replayed)
	if v := &t.shards[t.shardOf(tuple)].value; !refused {
		v.count, v.seen = v.count+1, v.seen|1<<tuple
	}
	*t.outputs[0] = append(*t.outputs[0], message{tuple: tuple, refused: refused})
}

func (t *task) pass(b barrier) {
	if t.vertex == store {
		t.settle(b.kind)
	}
	for _, out := range t.outputs {
		*out = append(*out, message{barrier: b})
	}
	var chunks []chunk
	for i, r := range t.shards {
		c := chunk{t.ids[i], b.point, r.cut.point, r.value}
		t.part.node.w.checkCut(c)
		r.committed, r.cut, t.sealed = r.cut, c, c
		chunks = append(chunks, c)
	}
	t.part.ship(chunks, b)
	if t.cut, t.part.progress = b, true; b.kind == cluster.Switch {
		t.close()
	}
}
