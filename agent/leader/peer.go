package leader

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/migrate"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

const (
	// A node with a part in a running job is sent a heartbeat this often, and any other at idleBeat.
	busyBeat = 100 * time.Millisecond
	idleBeat = time.Second
	// A node is down once a heartbeat has gone unanswered for leastPatience plus twice its slowest recent answer.
	leastPatience = 450 * time.Millisecond
	// A first answer, which follows a handshake and a check of leadership, is given nearPatience and
	// firstAnswerTrips round trips; or farPatience, over a link to another domain that has not been measured.
	firstAnswerTrips = 8
	nearPatience     = 500 * time.Millisecond
	farPatience      = 4 * time.Second
	// A stream that has been silent for this long is dialled again.
	streamPatience = 5 * time.Second
)

// peer is the leader's control stream to one node, and what it has shown. The term's lock guards the fields.
type peer struct {
	protocol.Peer
	cancel context.CancelFunc
	// news asks for records to be sent, and redial for the next try at a stream.
	news, redial migrate.Bell
	// sent is when the last order left, unanswered when the oldest that is still out did, and probed when one must.
	sent, unanswered, probed time.Time
	// dialled is when the node last had to be called anew.
	dialled time.Time
	// slowest is the longest recent round trip; it fades by a hundredth with each answer.
	slowest time.Duration
}

func (t *term) followMembers() {
	members := t.Members()
	var roundTrips map[string]time.Duration
	if t.RoundTrips != nil {
		roundTrips = t.RoundTrips()
	}
	domain := ""
	for _, node := range members {
		if node.Name == t.Name {
			domain = node.Domain
		}
	}
	for _, node := range members {
		if p := t.peers[node.Name]; p != nil {
			if p.Health != protocol.Up && (node.Boot != p.Boot || node.Status != p.Status) {
				p.redial.Ring()
			}
			// Heartbeats know of a restart before gossip does.
			node.Boot, node.Abilities = p.Boot, p.Abilities
			p.Node = node
			continue
		}
		ctx, cancel := context.WithCancel(t.ctx)
		p := &peer{Node: node, cancel: cancel, news: migrate.NewBell(), redial: migrate.NewBell()}
		t.peers[node.Name], p.dialled = p, time.Now()
		patience := nearPatience
		if node.Status != cluster.Alive {
			p.Health = protocol.Down
		} else if roundTrip := roundTrips[node.Name]; roundTrip > 0 {
			patience += firstAnswerTrips * roundTrip
		} else if node.Domain != domain {
			patience = farPatience
		}
		t.busy.Go(func() { t.attend(ctx, node.Name, p, patience) })
	}
	maps.DeleteFunc(t.peers, func(name string, p *peer) bool {
		forgotten := !slices.ContainsFunc(members, func(n cluster.Node) bool { return n.Name == name })
		if forgotten {
			p.cancel()
			t.rouse()
		}
		return forgotten
	})
}

// attend keeps a control stream to a node open.
func (t *term) attend(ctx context.Context, name string, p *peer, patience time.Duration) {
	overdue := time.AfterFunc(patience, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if p.Answered.Before(p.dialled) {
			t.setHealth(p, protocol.Down)
		}
	})
	defer overdue.Stop()
	for tries := 0; ctx.Err() == nil; tries++ {
		// A stream may break while its node lives on, so that gets one more call before it counts as down.
		if t.converse(ctx, name, p) {
			t.mu.Lock()
			tries, p.dialled = 0, time.Now()
			overdue.Reset(leastPatience + 6*p.slowest)
			t.mu.Unlock()
			continue
		}
		t.mu.Lock()
		t.setHealth(p, protocol.Down)
		t.mu.Unlock()
		p.redial.Wait(ctx, min(time.Duration(tries)*20*time.Millisecond, time.Second))
	}
}

func (t *term) setHealth(p *peer, health protocol.Health) {
	if p.Health == health || t.ctx.Err() != nil {
		return
	}
	if health == protocol.Down {
		slog.Warn("a node does not answer", "node", p.Name)
	}
	p.Health = health
	t.rouse()
}

// converse uses one stream until it breaks, and reports whether the node answered on it.
func (t *term) converse(ctx context.Context, name string, p *peer) (answered bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dialing, stop := context.WithTimeout(ctx, streamPatience)
	conn, err := t.Dial(dialing, name, transport.Control)
	stop()
	if err != nil {
		return false
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	// The node may have just restarted, and would believe a deposed leader who told it to delete its copies.
	if t.Log.Verify(ctx) != nil {
		return false
	}
	frames := transport.NewFrames(conn, migrate.FrameLimit)
	t.mu.Lock()
	p.sent, p.unanswered = time.Time{}, time.Time{}
	t.mu.Unlock()
	var beat atomic.Int64
	beat.Store(int64(busyBeat))
	t.busy.Go(func() { defer cancel(); t.sendOrders(ctx, name, p, frames, &beat) })
	t.busy.Go(func() { defer cancel(); t.watch(ctx, p, &beat) })
	for {
		var answer migrate.Answer
		if frames.Receive(&answer) != nil {
			return answered
		}
		answered = true
		t.hear(name, p, answer)
	}
}

func (t *term) sendOrders(ctx context.Context, name string, p *peer, frames *transport.Frames, beat *atomic.Int64) {
	seen, involved := map[string]*protocol.Job{}, map[string]*protocol.Job{}
	for first := true; first || p.news.Wait(ctx, time.Duration(beat.Load())); first = false {
		state := t.Log.State()
		order := migrate.Order{Index: state.Index, Complete: first}
		for _, job := range state.Jobs {
			if seen[job.Name] == job {
				continue
			}
			old := involved[job.Name]
			if delete(involved, job.Name); slices.Contains(job.Nodes(), name) {
				order.Jobs, involved[job.Name] = append(order.Jobs, job), job
			}
			order.Complete = order.Complete || old != nil && (involved[job.Name] == nil || old.Incarnation != job.Incarnation)
		}
		seen = state.Jobs
		interval := idleBeat
		for jobName, job := range involved {
			if state.Jobs[jobName] == nil {
				delete(involved, jobName)
				order.Complete = true
			} else if order.Incarnations = append(order.Incarnations, job.Incarnation); job.Phase == protocol.Running {
				interval = busyBeat
			}
		}
		if beat.Store(int64(interval)); !order.Complete {
			order.Incarnations = nil
		}
		if t.due(p, &order, interval) && frames.Send(order) != nil {
			return
		}
	}
}

// due reports whether an order is worth sending, and if so stamps it.
func (t *term) due(p *peer, order *migrate.Order, interval time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if len(order.Jobs) == 0 && !order.Complete && now.Sub(p.sent) < interval/2 && !p.sent.Before(p.probed) {
		return false
	}
	if p.sent = now; p.unanswered.IsZero() {
		p.unanswered = now
	}
	order.Clock = now.Sub(t.began)
	return true
}

// probe has every node sent a heartbeat later than a moment.
func (t *term) probe(after time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.peers {
		if p.probed.Before(after) {
			p.probed = after
			p.news.Ring()
		}
	}
}

// watch marks the node down while it is silent. It counts its own ticks rather than the clock,
// so that a stall of the leader is not blamed on the node.
func (t *term) watch(ctx context.Context, p *peer, beat *atomic.Int64) {
	var waitingFor time.Time
	var silence, tick time.Duration
	for silence < streamPatience {
		if tick = time.Duration(beat.Load()); silence > 0 {
			tick = busyBeat / 2
		}
		if !migrate.Bell(nil).Wait(ctx, tick) {
			return
		}
		t.mu.Lock()
		switch {
		case p.unanswered.IsZero():
			silence = 0
		case p.unanswered != waitingFor:
			silence = min(time.Since(p.unanswered), busyBeat)
		default:
			silence += tick
		}
		if waitingFor = p.unanswered; p.Health == protocol.Up && silence >= leastPatience+2*p.slowest {
			t.setHealth(p, protocol.Down)
		}
		t.mu.Unlock()
	}
}

func (t *term) hear(name string, p *peer, answer migrate.Answer) {
	t.measured.Hear(name, answer.Moments)
	t.mu.Lock()
	if r := answer.Report; r != nil {
		d := t.drivers[r.Incarnation]
		t.mu.Unlock()
		if d != nil {
			d.mu.Lock()
			d.protocol.Hear(name, *r)
			d.mu.Unlock()
			d.bell.Ring()
		}
		return
	}
	defer t.mu.Unlock()
	sent := t.began.Add(answer.Clock)
	if p.Answered.Before(p.probed) || p.Boot != answer.Boot {
		t.rouse()
	}
	// An answer that came too late says that the node was down, not that the link is slow.
	if took := time.Since(sent); p.Health != protocol.Down || p.slowest == 0 {
		p.slowest = max(p.slowest-p.slowest/100, took)
	}
	if answer.Abilities != nil || p.Boot != answer.Boot {
		p.Abilities = answer.Abilities
	}
	p.Answered, p.Boot, p.unanswered = sent, answer.Boot, time.Time{}
	if p.sent.After(sent) {
		p.unanswered = time.Now()
	}
	if time.Since(sent) < max(farPatience/4, leastPatience+2*p.slowest) || p.unanswered.IsZero() {
		t.setHealth(p, protocol.Up)
	}
}

// PeerStatus is what heartbeats say of a node.
type PeerStatus struct {
	Up        bool
	Abilities []string
}

// Peers returns the status of each node that the leader has heard from or given up on.
func (l *Leader) Peers() map[string]PeerStatus {
	statuses := map[string]PeerStatus{}
	if t := l.term.Load(); t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		for name, p := range t.peers {
			if p.Health != protocol.Unknown {
				statuses[name] = PeerStatus{p.Health == protocol.Up, p.Abilities}
			}
		}
	}
	return statuses
}
