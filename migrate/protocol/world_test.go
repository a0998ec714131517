package protocol_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// The simulator runs the real State, Leader, Member and policy over models of all else: this file has the clock,
// the network, Raft and the leader's loop.
const (
	tick      = 25 * time.Millisecond
	heartbeat = 200 * time.Millisecond
	patience  = time.Second
	interval  = 500 * time.Millisecond
	jobName   = "j"
)

var epoch0 = time.Unix(1e9, 0)

type world struct {
	*rand.Rand
	now    time.Duration
	events []event
	nodes  []*node
	// loss is the share of messages that are dropped, and as many again are repeated or very late.
	loss float64
	// ambush is the chance of a fault just after each step of a start, a move or a pause.
	ambush float64
	// cut says until when two ends cannot reach each other; the leader is the end after the last node.
	cut [6][6]time.Duration

	state protocol.State
	index uint64
	term  *term
	// healed is when the last fault ends.
	healed time.Duration
	// interval is what each new leader is given.
	interval time.Duration

	channels map[channelID]*[]message
	// inputEnds is when the last tuple can be read, and nothing is published before sinkBlocked.
	inputEnds, sinkBlocked time.Duration
	plant                  plant
	load                   load
	history

	transcript []string
	log        func(string, ...any)
}

type event struct {
	at time.Duration
	do func()
}

// term is one leader's loop.
type term struct {
	*protocol.Leader
	peers        map[string]protocol.Peer
	began        time.Duration
	heard        map[string]time.Duration
	beat, decide time.Duration
	sent         uint64
	applying     bool
}

// newWorld has a node, named a, b and so on, in each of the domains given.
func newWorld(seed uint64, domains ...string) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(seed, 0)), channels: map[channelID]*[]message{}, history: newHistory(),
		inputEnds: time.Hour, interval: interval,
	}
	for i, domain := range domains {
		n := &node{w: w, at: i, Name: string(rune('a' + i)), Domain: domain, Cores: 1, disk: disk{}}
		if i == 0 || i == len(domains)-1 {
			n.Labels = webLabels
		}
		n.start()
		w.nodes = append(w.nodes, n)
	}
	w.elect()
	return w
}

func (w *world) node(name string) *node { return w.nodes[name[0]-'a'] }
func (w *world) job() *protocol.Job     { return w.state.Jobs[jobName] }
func (w *world) chance(p float64) bool  { return p > 0 && w.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) }

func (w *world) after(d time.Duration, do func()) { w.events = append(w.events, event{w.now + d, do}) }

func (w *world) note(format string, args ...any) {
	if w.log != nil {
		w.log("%8s "+format, append([]any{w.now}, args...)...)
	}
}

func (w *world) joined(a, b int) bool { return w.cut[a][b] <= w.now }

func (w *world) partition(a, b int, d time.Duration) { w.cut[a][b], w.cut[b][a] = w.now+d, w.now+d }

// send delivers a message late, out of order, twice or never. As on a stream, it reaches only the boot
// that it was sent to. If set, lost is called for one that does not arrive.
func (w *world) send(from, to int, deliver, lost func()) {
	var boot uint64
	if to < len(w.nodes) {
		boot = w.nodes[to].Boot
	}
	var arrive func()
	arrive = func() {
		gone := to < len(w.nodes) && (w.nodes[to].dead || w.nodes[to].Boot != boot)
		switch {
		case gone || !w.joined(from, to) || w.chance(w.loss):
			if lost != nil {
				lost()
			}
		case to < len(w.nodes) && w.nodes[to].frozen > w.now:
			w.after(w.nodes[to].frozen-w.now, arrive)
		default:
			deliver()
		}
	}
	delay := w.upTo(tick * 3 / 2)
	if w.chance(w.loss) {
		delay = w.upTo(2 * patience)
	}
	if w.after(delay, arrive); w.chance(w.loss) {
		w.after(w.upTo(2*patience), arrive)
	}
}

// step takes the world on by d.
func (w *world) step(d time.Duration) {
	w.now += d
	waiting, count := 0, len(w.events)
	for i := range count {
		if e := w.events[i]; e.at <= w.now {
			e.do()
		} else {
			w.events[waiting] = e
			waiting++
		}
	}
	w.events = append(w.events[:waiting], w.events[count:]...)
	for _, n := range w.nodes {
		if n.awake() && n.part != nil {
			n.part.step()
		}
	}
	w.lead()
}

// await steps until a condition holds, and reports false if it does not within the limit.
func (w *world) await(limit time.Duration, holds func() bool) bool {
	for end := w.now + limit; !holds(); w.step(tick) {
		if w.now >= end {
			return false
		}
	}
	return true
}

// elect replaces the leader. What the old one had proposed may still commit.
func (w *world) elect() {
	w.term = &term{
		Leader: protocol.NewLeader(w.interval), began: w.now,
		peers: map[string]protocol.Peer{}, heard: map[string]time.Duration{},
	}
	for _, n := range w.nodes {
		w.term.peers[n.Name] = protocol.Peer{Node: n.Node}
		w.term.heard[n.Name] = w.now
	}
}

func (w *world) view() protocol.View {
	for name, peer := range w.term.peers {
		if peer.Status = cluster.Alive; w.state.IsDrained(name, peer.Boot) {
			peer.Status = cluster.Draining
		}
		w.term.peers[name] = peer
	}
	return protocol.View{Now: epoch0.Add(w.now), Job: w.job(), Peers: w.term.peers, Recent: w.recent}
}

func (w *world) lead() {
	t := w.term
	if w.now >= t.beat || t.sent != w.state.Index {
		t.beat, t.sent = w.now+heartbeat, w.state.Index
		w.order(t)
	}
	if w.job() == nil || t.applying || w.now < t.decide {
		return
	}
	v := w.view()
	c, next := t.Decide(v)
	if t.decide = next.Sub(epoch0); c != nil {
		w.checkDecision(v, c)
		w.propose(c)
	}
}

// order sends each node the record, or word that it has no part in the job. It is also the heartbeat.
func (w *world) order(t *term) {
	job, index, sent, leader := w.job(), w.state.Index, epoch0.Add(w.now), len(w.nodes)
	for _, n := range w.nodes {
		if peer := t.peers[n.Name]; w.now-t.heard[n.Name] > patience && peer.Health != protocol.Down {
			peer.Health, t.decide = protocol.Down, 0
			t.peers[n.Name] = peer
		}
		record := job
		if !slices.Contains(w.involved, n.Name) {
			record = nil
		}
		w.send(leader, n.at, func() {
			n.obey(t, index, record)
			boot := n.Boot
			w.send(n.at, leader, func() { t.answered(n.Name, boot, sent, w.now) }, nil)
		}, nil)
	}
}

func (t *term) answered(name string, boot uint64, sent time.Time, now time.Duration) {
	peer := t.peers[name]
	if !sent.After(peer.Answered) {
		return
	}
	if peer.Health != protocol.Up || peer.Boot != boot || peer.Answered.Before(t.Probe) {
		t.decide = 0
	}
	peer.Health, peer.Boot, peer.Answered = protocol.Up, boot, sent
	t.peers[name], t.heard[name] = peer, now
}

// propose has Raft commit a command shortly, or now and then much later, whoever leads by then.
func (w *world) propose(c *protocol.Command) {
	t, delay := w.term, time.Duration(0)
	if w.chance(w.loss) {
		delay = w.upTo(2 * patience)
	}
	t.applying = true
	w.after(delay, func() {
		t.applying = false
		_ = w.apply(*c)
	})
}

func (w *world) apply(c protocol.Command) error {
	w.index++
	old := w.job()
	next, err := w.state.Apply(w.index, c)
	if err != nil {
		return err
	}
	w.state, w.term.decide = next, 0
	w.transcript = append(w.transcript, describe(c))
	if j := w.job(); w.log != nil {
		w.note("%s: %v held %v want %v", describe(c), j.Run.Placement, j.Held, j.Want)
	}
	w.checkRecord(old, w.job())
	if (w.job().Move != nil || w.job().Closing != "" || c.Start != nil) && w.chance(w.ambush) {
		w.after(w.upTo(4*tick), w.fail)
	}
	return nil
}

func describe(c protocol.Command) string {
	switch {
	case c.Submit != nil:
		return "submit"
	case c.Start != nil:
		return "start " + c.Start.Cause
	case c.Rest != nil:
		return fmt.Sprint("rest ", c.Rest.Phase, " ", c.Rest.Cause)
	case c.Ask != nil:
		return []string{"barrier", "halt", "switch", "replay", "purge"}[c.Ask.Kind]
	case c.Commit != nil:
		return "commit"
	case c.Copy != nil:
		return "copy"
	case c.Move != nil:
		return "move " + c.Move.Reason
	case c.Judge != nil && c.Judge.Undo != nil:
		return "revert " + c.Judge.Undo.Reason
	case c.Judge != nil:
		return "judge " + c.Judge.Text
	case c.Release != nil:
		return "hold"
	case c.Undo != nil:
		return "undo " + c.Undo.Cause
	case c.Revise != nil:
		return "revise"
	case c.Export != nil:
		return "export"
	case c.Report != nil:
		return "exported " + c.Report.Error
	case c.Sweep != nil:
		return "sweep"
	case c.Discard:
		return "discard"
	case c.Drain != nil:
		return fmt.Sprint("drain ", *c.Drain)
	}
	return "goal " + string(c.Goal)
}
