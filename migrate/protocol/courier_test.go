package protocol_test

import (
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// ship sends a task's deltas to their copies.
func (p *part) ship(chunks []chunk, b barrier) {
	if b.kind == cluster.Switch && b.point.After(p.switched) {
		p.switched = b.point
	}
	if len(p.cuts) > 0 && p.cuts[0].point != b.point {
		p.cuts = nil
	}
	p.cuts = append(p.cuts, chunks...)
	p.dispatch(chunks, nil)
}

// dispatch sends chunks to each of their recipients, or only to one.
func (p *part) dispatch(chunks []chunk, only *node) {
	w := p.node.w
	for _, to := range w.nodes {
		var theirs []chunk
		for _, c := range chunks {
			if (only == nil || only == to) && (p.Job.Held.Has(c.id, to.Name) || p.Job.Want.Has(c.id, to.Name)) {
				theirs = append(theirs, c)
			}
		}
		if to == p.node {
			p.unwritten = append(p.unwritten, theirs...)
		} else if len(theirs) > 0 {
			p.carry(to, theirs)
		}
	}
}

func (p *part) carry(to *node, chunks []chunk) {
	w, version, switched := p.node.w, p.Job.Version, p.switched
	broke := func() { p.redial(to) }
	giveUp := w.now + 3*patience
	var receive func()
	receive = func() {
		switch {
		case to.awake() && to.part != nil && to.part.Job.Version >= version:
			to.part.receive(chunks, switched)
		case w.now > giveUp:
			broke()
		default:
			w.after(tick, receive)
		}
	}
	w.send(p.node.at, to.at, receive, broke)
}

// redial sends the epoch in flight again, after a stream has broken.
func (p *part) redial(to *node) {
	if p.redialing[to.at] {
		return
	}
	p.redialing[to.at] = true
	p.node.w.after(100*time.Millisecond, func() {
		if p.redialing[to.at] = false; p.node.part == p {
			p.dispatch(p.cuts, to)
		}
	})
}

func (p *part) receive(chunks []chunk, switched cluster.Point) {
	if switched.After(p.switched) {
		p.switched = switched
	}
	for _, c := range chunks {
		if !p.Accepts(c.id, c.point) {
			continue
		}
		if r := p.replica(c.id); p.StandsBy(c.id) && !r.lent && c.point.After(r.cut.point) {
			r.apply(c)
		}
		p.unwritten = append(p.unwritten, c)
	}
}

// write syncs what has arrived, when the disk gets round to it.
func (p *part) write() {
	n, w := p.node, p.node.w
	if len(p.unwritten) == 0 || n.stalled > w.now || w.chance(0.3) {
		return
	}
	if n.full > w.now {
		p.news = p.news || p.diskError == ""
		p.diskError = "no space left"
		return
	}
	for _, c := range p.unwritten {
		n.disk.add(c)
	}
	p.unwritten, p.diskError, p.news = p.unwritten[:0], "", true
}

// fetch asks for the committed state of each shard that the node lacks. Each try goes to the next source.
func (p *part) fetch() {
	j, n, w := p.Job, p.node, p.node.w
	p.fetchAt = w.now + heartbeat
	p.tries++
	for id := range j.Run.Placement.Shards {
		if !p.Lacks(id, n.disk.holds) {
			continue
		}
		sources := slices.DeleteFunc(j.Sources(id), func(name string) bool { return name == n.Name })
		if len(sources) == 0 {
			continue
		}
		from := w.node(sources[p.tries%len(sources)])
		w.send(n.at, from.at, func() {
			if chain := from.disk.chain(id, j.Committed); from.part != nil {
				w.send(from.at, n.at, func() { p.unwritten = append(p.unwritten, chain...) }, nil)
			}
		}, nil)
	}
}
