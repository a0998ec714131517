package protocol_test

import (
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// chunk takes a shard from parent to point. It carries the whole value, but counts only at the end of a chain.
type chunk struct {
	id            cluster.ShardID
	point, parent cluster.Point
	value         value
}

// disk holds the chunks that have been synced.
type disk map[cluster.ShardID][]chunk

// chain returns the chunks from a point back to its base, or nil if one is missing.
func (d disk) chain(id cluster.ShardID, point cluster.Point) (chain []chunk) {
	for point != (cluster.Point{}) {
		c, found := d.find(id, point)
		if !found {
			return nil
		}
		chain, point = append(chain, c), c.parent
	}
	return chain
}

func (d disk) find(id cluster.ShardID, point cluster.Point) (chunk, bool) {
	for _, c := range d[id] {
		if c.point == point {
			return c, true
		}
	}
	return chunk{}, false
}

func (d disk) holds(id cluster.ShardID, point cluster.Point) bool {
	for point != (cluster.Point{}) {
		c, found := d.find(id, point)
		if !found {
			return false
		}
		point = c.parent
	}
	return true
}

func (d disk) add(c chunk) {
	if at := slices.IndexFunc(d[c.id], func(old chunk) bool { return old.point == c.point }); at < 0 {
		d[c.id] = append(d[c.id], c)
	} else if c.parent == (cluster.Point{}) {
		d[c.id][at] = c
	}
}

func (d disk) fold(committed cluster.Point) {
	for id, chunks := range d {
		if base, found := d.find(id, committed); found && d.holds(id, committed) {
			base.parent = cluster.Point{}
			d[id] = append(slices.DeleteFunc(chunks, func(c chunk) bool { return c.point.Epoch <= committed.Epoch }), base)
		}
	}
}

// node is an agent. Only its disk outlives a crash.
type node struct {
	cluster.Node
	w  *world
	at int
	// wiped is what the disk held when it was wiped, which the leader cannot know at once.
	disk, wiped disk
	dead        bool
	// unreadable is set if no source can open here.
	unreadable bool
	// The node is frozen, or its disk is full or stalled, until these times.
	frozen, full, stalled time.Duration

	index  uint64
	leader *term
	part   *part
}

func (n *node) awake() bool { return !n.dead && n.frozen <= n.w.now }

func (n *node) start() {
	n.dead, n.frozen, n.index, n.part = false, 0, 0, nil
	n.Boot++
}

func (n *node) crash() {
	n.dead, n.part = true, nil
	for _, other := range n.w.nodes {
		if other.part != nil {
			other.part.redial(n)
		}
	}
}

func (n *node) wipe() {
	n.crash()
	n.disk, n.wiped = disk{}, n.disk
}

func (n *node) obey(from *term, index uint64, job *protocol.Job) {
	if index < n.index {
		return
	}
	n.index, n.leader = index, from
	switch {
	case job == nil:
		if n.part != nil || len(n.disk) > 0 {
			n.part, n.disk = nil, disk{}
			n.w.checkHeld()
		}
	case n.part == nil:
		n.part = &part{
			node: n, Node: n.Name, Boot: n.Boot, Job: job,
			replicas: map[cluster.ShardID]*replica{}, news: true,
		}
	default:
		n.part.learn(job)
	}
}

// part follows package migrate: it is a node's part in the job, and is lost in a crash.
type part struct {
	protocol.Member
	node     *node
	runs     []*run
	replicas map[cluster.ShardID]*replica
	switched cluster.Point

	cuts, unwritten []chunk
	redialing       [5]bool
	diskError       string
	exported        *protocol.Outcome

	// news is set when the record, the disk or the memory has changed, and progress when a run has.
	news, progress    bool
	lacking           bool
	tries             int
	fetchAt, reportAt time.Duration
}

// replica is a shard in memory, which can go back to its last cut or its last commit.
type replica struct {
	value          value
	cut, committed chunk
	lent           bool
}

func (r *replica) rewind(point cluster.Point) bool {
	if point != r.cut.point && point != r.committed.point {
		return false
	}
	if point != r.cut.point {
		r.cut = r.committed
	}
	r.value = r.cut.value
	return true
}

func (r *replica) apply(c chunk) {
	if r.rewind(c.parent) {
		r.committed, r.cut, r.value = r.cut, c, c.value
	}
}

func (p *part) replica(id cluster.ShardID) *replica {
	if p.replicas[id] == nil {
		p.replicas[id] = &replica{}
	}
	return p.replicas[id]
}

func (p *part) inMemory(id cluster.ShardID, point cluster.Point) bool {
	r := p.replicas[id]
	return r != nil && (r.cut.point == point || r.committed.point == point)
}

// bring takes a shard to a point, by undoing or else from the disk.
func (p *part) bring(id cluster.ShardID, point cluster.Point) bool {
	r := p.replica(id)
	if r.rewind(point) {
		return true
	}
	chain := p.node.disk.chain(id, point)
	if len(chain) > 0 {
		r.value, r.cut, r.committed = chain[0].value, chain[0], chain[min(1, len(chain)-1)]
	}
	return len(chain) > 0
}

func (p *part) learn(job *protocol.Job) {
	old := p.Job
	if !p.Learn(job) {
		return
	}
	if p.news = true; job.Attempt != old.Attempt {
		p.diskError = ""
	}
	p.cuts = slices.DeleteFunc(p.cuts, func(c chunk) bool {
		return c.point.Attempt < job.Attempt || !c.point.After(job.Committed)
	})
	if job.Recopies != old.Recopies && job.Phase == protocol.Running {
		p.dispatch(p.cuts, nil)
	}
}

func (p *part) step() {
	n, w := p.node, p.node.w
	p.write()
	if p.news {
		p.followRuns()
		p.followExport()
		p.tidy()
	}
	for _, r := range p.runs {
		r.step()
	}
	if p.lacking && w.now >= p.fetchAt {
		p.fetch()
	}
	if !p.news && !p.progress && w.now < p.reportAt {
		return
	}
	// Repeating the report stands for the stream that would be opened again after a loss.
	p.news, p.progress, p.reportAt = false, false, w.now+patience/2
	report := p.Report(p.onDisk, p.inMemory)
	report.DiskError, report.Exported = p.diskError, p.exported
	for _, r := range p.runs {
		run := r.report()
		run.Waiting = w.load.outage
		report.Runs = append(report.Runs, run)
	}
	leader := n.leader
	w.send(n.at, len(w.nodes), func() { leader.Hear(n.Name, report); leader.decide = 0 }, nil)
}

func (p *part) onDisk(id cluster.ShardID, point cluster.Point) bool {
	if p.node.w.plant == earlyAck && slices.ContainsFunc(p.unwritten, func(c chunk) bool { return c.id == id }) {
		return true
	}
	return p.node.disk.holds(id, point)
}

// tidy deletes, folds and keeps the standbys up to date.
func (p *part) tidy() {
	j, n := p.Job, p.node
	for id := range n.disk {
		if !p.Keeps(id) {
			delete(n.disk, id)
			n.w.checkHeld()
		}
	}
	if j.Export == nil && n.w.chance(0.2) {
		n.disk.fold(j.Committed)
	}
	for id, r := range p.replicas {
		if !r.lent && !p.StandsBy(id) && j.Move == nil {
			delete(p.replicas, id)
		}
	}
	p.lacking = false
	for id := range j.Run.Placement.Shards {
		p.lacking = p.lacking || p.Lacks(id, n.disk.holds)
		if !p.StandsBy(id) || p.replica(id).lent {
			continue
		}
		target := j.Committed
		if j.Barrier != nil && n.disk.holds(id, j.Barrier.Point) {
			target = j.Barrier.Point
		}
		if target.After(p.replica(id).cut.point) {
			p.bring(id, target)
		}
	}
}

// followExport writes a savepoint if every shard can be read from one of its copies.
func (p *part) followExport() {
	export, w := p.Job.Export, p.node.w
	if export == nil || export.Node != p.Node || export.Boot != p.Boot || p.exported != nil && p.exported.ID == export.ID {
		return
	}
	p.exported = &protocol.Outcome{ID: export.ID}
	for id := range p.Job.Run.Placement.Shards {
		if !slices.ContainsFunc(p.Job.Sources(id), func(name string) bool {
			from := w.node(name)
			return from.awake() && w.joined(p.node.at, from.at) && from.disk.holds(id, export.Point)
		}) {
			p.exported.Error = "no copy can be read"
		}
	}
}
