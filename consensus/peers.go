package consensus

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/singleflight"

	"github.com/thalweg-io/thalweg/internal/transport"
)

const (
	// surveyGrace is how long a survey waits for a silent peer, beyond the round trip.
	surveyGrace = 100 * time.Millisecond
	// roundTripSamples is how many of a link's latest round trips are kept. Their median is used.
	roundTripSamples = 5
)

// status is what a replica says of itself when asked.
type status struct {
	identity                  `msgpack:",inline"`
	Term, LastTerm, LastIndex uint64
	Voter                     bool
	// Leading is set on the leader, and on a node that has just called an election.
	Leading bool
	// Orphaned is set on a node that has lost its leader.
	Orphaned bool
	Pledged  bool
	// Established is set on a node whose cluster has other servers, or a state.
	Established bool
}

func (r *replica) status() status {
	stats := r.raft.Stats() // the only way to the last entry's term
	number := func(key string) uint64 {
		n, _ := strconv.ParseUint(stats[key], 10, 64)
		return n
	}
	self := r.store.identity()
	return status{
		identity: self, Voter: r.isVoter(self.address()), Term: number("term"),
		LastTerm:  max(number("last_log_term"), number("last_snapshot_term")),
		LastIndex: max(number("last_log_index"), number("last_snapshot_index")),
		Leading:   r.raft.State() == raft.Leader || r.campaigning(),
		Orphaned:  r.patienceLeft() <= 0,

		Established: len(r.servers()) > 1 || r.node.used.Load(),
	}
}

// compareLogs orders replicas by how current their logs are, as Raft's votes do. Earlier names win ties.
func compareLogs(a, b status) int {
	return cmp.Or(cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.LastIndex, b.LastIndex), cmp.Compare(b.Name, a.Name))
}

// peers asks other replicas for their status, over connections that it keeps, and times the answers.
type peers struct {
	replica *replica
	asking  singleflight.Group

	mu    sync.Mutex
	links map[string]*link
}

type link struct {
	conn       net.Conn // used by one question at a time
	roundTrips []time.Duration
}

func (p *peers) link(name string) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[name] == nil {
		p.links[name] = &link{}
	}
	return p.links[name]
}

// roundTrip returns the usual round trip to the farthest of the named peers.
func (p *peers) roundTrip(names []string) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	var longest time.Duration
	for _, name := range names {
		if l := p.links[name]; l != nil && len(l.roundTrips) > 0 {
			longest = max(longest, slices.Sorted(slices.Values(l.roundTrips))[(len(l.roundTrips)-1)/2])
		}
	}
	return longest
}

// survey returns the statuses of those of the named peers that answer promptly. Slower questions run on, so a
// distant peer is connected and timed for the next survey.
func (p *peers) survey(ctx context.Context, names []string) []status {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == p.replica.node.name })
	answers := make(chan *status, len(names))
	for _, name := range names {
		go func() {
			answer, _ := p.ask(name)
			answers <- answer
		}()
	}
	ctx, cancel := context.WithTimeout(ctx, surveyGrace+p.roundTrip(names)*3/2)
	defer cancel()
	var statuses []status
	for range names {
		select {
		case answer := <-answers:
			if answer != nil {
				statuses = append(statuses, *answer)
			}
		case <-ctx.Done():
			return statuses
		}
	}
	return statuses
}

// ask shares the answer to a question already under way, so that none queue up behind a slow peer.
func (p *peers) ask(name string) (*status, error) {
	answer, err, _ := p.asking.Do(name, func() (any, error) { return p.askAnew(name) })
	return answer.(*status), err
}

func (p *peers) askAnew(name string) (*status, error) {
	ctx, cancel := context.WithTimeout(p.replica.ctx, raftTimeout)
	defer cancel()
	l := p.link(name)
	if l.conn != nil {
		if answer, err := p.askOn(l); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			return answer, err
		}
	}
	var err error
	if l.conn, err = p.replica.dial(ctx, name); err != nil {
		return nil, err
	}
	return p.askOn(l)
}

func (p *peers) askOn(l *link) (*status, error) {
	asked := time.Now()
	answer, err := p.replica.exchange(l.conn, request{})
	if err != nil {
		l.conn.Close()
		l.conn = nil
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l.roundTrips = append(l.roundTrips[max(0, len(l.roundTrips)-roundTripSamples+1):], time.Since(asked))
	return &answer, nil
}

// exchange sends one request and reads its answer.
func (r *replica) exchange(conn net.Conn, ask request) (answer status, err error) {
	ask.Lineage = r.store.identity().Lineage
	frames := transport.NewFrames(conn, requestLimit)
	if err = conn.SetDeadline(time.Now().Add(raftTimeout)); err == nil {
		err = frames.Send(ask)
	}
	if err == nil {
		err = frames.Receive(&answer)
	}
	r.meet(answer.Lineage)
	return answer, err
}
