package protocol_test

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// plant is a fault put into the model on purpose, to show that the checks see it.
type plant int

const (
	loss plant = iota + 1
	duplicate
	earlyAck
	keptTwice

	plantedTuple = 4
)

// violation is what the world panics with when an invariant breaks.
type violation string

func require(holds bool, format string, args ...any) {
	if !holds {
		panic(violation(fmt.Sprintf(format, args...)))
	}
}

// violated runs a scenario, and returns the invariant that it broke, if any.
func violated(scenario func()) (broken violation) {
	defer func() {
		cause := recover()
		var expected bool
		if broken, expected = cause.(violation); cause != nil && !expected {
			panic(cause)
		}
	}()
	scenario()
	return ""
}

type cutID struct {
	id    cluster.ShardID
	point cluster.Point
}

// history is what really happened, which no node knows.
type history struct {
	cuts map[cutID]chunk
	// last is each shard's last committed point.
	last map[cluster.ShardID]cluster.Point
	// output is what each sink has committed, and published what has reached its destination.
	output, published map[cluster.StateID]string
	involved          []string
	// kept are the tuples in the committed store of rejects, and purged those that a user has deleted from it.
	kept, purged uint64
}

func newHistory() history {
	return history{
		cuts: map[cutID]chunk{}, last: map[cluster.ShardID]cluster.Point{},
		output: map[cluster.StateID]string{}, published: map[cluster.StateID]string{},
	}
}

func (w *world) checkCut(c chunk) {
	_, again := w.cuts[cutID{c.id, c.point}]
	require(!again, "two writers cut %v at %v", c.id, c.point)
	w.cuts[cutID{c.id, c.point}] = c
}

func (w *world) checkUnborn(generation uint32, id cluster.ShardID) {
	_, born := w.last[id]
	require(!born || generation < w.job().Run.Generation || w.job().Phase != protocol.Running,
		"%v starts empty, though it has committed", id)
}

// publish writes at an offset of a destination, as a file sink does.
func (w *world) publish(state cluster.StateID, offset int, data string) {
	end := offset + len(data)
	require(end <= len(w.output[state]) && w.output[state][offset:end] == data, "published what has not committed")
	require(offset <= len(w.published[state]), "published beyond a gap")
	if end > len(w.published[state]) {
		w.published[state] = w.output[state][:end]
	}
}

// checkDecision holds a commit to the copies that the leader could have had.
func (w *world) checkDecision(v protocol.View, c *protocol.Command) {
	if checkSweepFirst(v.Job, c); c.Commit == nil {
		return
	}
	held := c.Commit.Held
	if held == nil {
		held = v.Job.Held
	}
	var alive, all []string
	for name, peer := range v.Peers {
		if all = append(all, name); peer.Health != protocol.Down {
			alive = append(alive, name)
		}
	}
	domains, survive := 1, v.Job.Run.Program.Survive
	if survive == "domain" || survive == "" && w.domains(all) >= 3 && w.domains(alive) >= 2 {
		domains = 2
	}
	for id := range v.Job.Run.Placement.Shards {
		nodes := held.Of(id)
		require(len(nodes) >= min(2, len(alive)) && w.domains(nodes) >= domains, "%v commits on only %v", id, nodes)
	}
}

func (w *world) domains(nodes []string) int {
	var seen uint
	for _, name := range nodes {
		seen |= 1 << (w.node(name).Domain[0] - 'a')
	}
	return bits.OnesCount(seen)
}

func (w *world) checkRecord(old, j *protocol.Job) {
	w.involved = j.Nodes()
	checkHomes(old, j)
	w.checkRejects(old, j)
	if old != nil && old.Committed != j.Committed {
		require(j.Committed == cluster.Point{Attempt: old.Attempt, Epoch: old.Committed.Epoch + 1}, "an epoch was skipped")
		w.checkCommit(old.Run.Placement, j.Committed)
	}
	w.checkHeld()
	for state, output := range w.output {
		kept := j.Run.Placement[sink].State == state
		require(kept && !j.Settled || w.published[state] == output, "committed output was left unpublished")
	}
}

// checkHeld requires that whatever the record counts as held is synced.
func (w *world) checkHeld() {
	j := w.job()
	for id := range j.Run.Placement.Shards {
		_, born := w.last[id]
		require(born == (len(j.Held.Of(id)) > 0), "the record is wrong about whether %v has committed", id)
		for _, name := range j.Held.Of(id) {
			if n := w.node(name); !n.disk.holds(id, j.Committed) && !n.wiped.holds(id, j.Committed) {
				require(false, "%s counts as holding %v, but has not synced %v", name, id, j.Committed)
			}
		}
	}
}

// checkCommit compares an epoch with what an undisturbed run has after reading as far.
func (w *world) checkCommit(placement cluster.Placement, point cluster.Point) {
	var read uint64
	for vertex, layout := range placement {
		for shard := range layout.Owners {
			id := cluster.ShardID{State: layout.State, Index: uint16(shard)}
			c, cut := w.cuts[cutID{id, point}]
			require(cut && c.parent == w.last[id], "%v at %v does not continue %v", id, point, w.last[id])
			w.last[id] = point
			switch v := c.value; vertex {
			case source:
				read |= (1<<v.count - 1) << (shard * perSplit)
			case counter:
				var want uint64
				for tuple := shard; tuple < splits*perSplit; tuple += keys {
					want |= read & (1 << tuple)
				}
				compare("state", want&^w.kept&^w.purged, v.seen, v.count)
			case sink:
				gone := v.count - len(v.pending)
				require(gone <= len(w.published[id.State]), "the sink let go of unpublished output")
				w.output[id.State] = w.published[id.State][:gone] + v.pending
			}
		}
	}
	compareOutput(read&^w.kept&^w.purged, w.output)
}

func compareOutput(want uint64, outputs map[cluster.StateID]string) {
	var seen uint64
	count := 0
	for _, output := range outputs {
		for _, tuple := range output {
			seen, count = seen|1<<tuple, count+1
		}
	}
	compare("output", want, seen, count)
}

func compare(what string, want, seen uint64, count int) {
	require(want&^seen == 0, "the %s has lost a tuple", what)
	require(seen&^want == 0, "the %s has a tuple that was not read", what)
	require(count == bits.OnesCount64(seen), "the %s has a duplicate", what)
}

// lost reports whether some shard's committed state is on no disk that the record names.
func (w *world) lost() bool {
	j := w.job()
	for id, held := range j.Held.All {
		if len(held) > 0 && !slices.ContainsFunc(j.Recipients(id), func(name string) bool {
			return w.node(name).disk.holds(id, j.Committed)
		}) {
			return true
		}
	}
	return false
}

// emptied reports whether every task that may leave a drained node has.
func (w *world) emptied() bool {
	run := w.job().Run
	for i, layout := range run.Placement {
		drained := func(name string) bool { return w.state.IsDrained(name, 0) }
		if run.Program.Demands[i].Node == "" && slices.ContainsFunc(layout.Tasks, drained) {
			return false
		}
	}
	return true
}

// rebuilt reports whether every shard is on two disks, in two domains if need be, and on no drained node.
func (w *world) rebuilt() bool {
	j := w.job()
	for id, held := range j.Held.All {
		if len(held) < 2 || j.Run.Program.Survive == "domain" && w.domains(held) < 2 {
			return false
		}
		for _, name := range held {
			if !w.node(name).disk.holds(id, j.Committed) || w.state.IsDrained(name, 0) {
				return false
			}
		}
	}
	return true
}
