package monitor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/serf/serf"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/transport"
)

const (
	// Rounds of joining start quick, for agents started together, and slow down to one every joinInterval.
	firstJoinPause = 20 * time.Millisecond
	joinInterval   = time.Second
	// settledRounds is how many intervals pass between rounds while nobody is missing.
	settledRounds = 5
	// joinTimeout bounds a look-up or a dial, and how long Start waits.
	joinTimeout = 3 * time.Second
	// quietStart is how long an unreachable peer is not worth a warning.
	quietStart = 3 * time.Second
)

// joiner keeps trying every address that is not known to hold a live member: those given, those remembered,
// those of failed members, and those whose Raft calls this node, which is how a wiped one is found. Unlike Serf's own
// joining it tries them side by side, so a silent one delays no other.
type joiner struct {
	members *Membership
	mesh    *transport.Mesh
	seeds   []string
	started time.Time

	tried   chan struct{} // closed when a peer has answered, or each was tried once
	once    sync.Once
	refused chan error
	// namesake is another address at which a peer has this node's name: an earlier life, or a second agent.
	namesake atomic.Pointer[string]
	disputed atomic.Bool // the namesake was seen since the last round
	accepted atomic.Bool // a peer has taken this node under its name
	// introduced is set once Serf has broadcast this node's join, and introducing is held until then.
	introduced  atomic.Bool
	introducing sync.Mutex

	mu      sync.Mutex
	targets map[string]*target
}

// target is what is known of one seed or address.
type target struct {
	// done is nil unless an attempt is running, and is closed at its end.
	done    chan struct{}
	name    string // of the node that last answered there
	failure string // the last one logged
}

func newJoiner(members *Membership, mesh *transport.Mesh, seeds []string) (*joiner, error) {
	for _, seed := range seeds {
		_, port, err := net.SplitHostPort(seed)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil {
			return nil, fmt.Errorf("--join %s: give HOST:PORT, the address on which another agent has --bind", seed)
		}
	}
	return &joiner{
		members: members, mesh: mesh, seeds: seeds, started: time.Now(),
		tried: make(chan struct{}), refused: make(chan error, 1), targets: map[string]*target{},
	}, nil
}

func (j *joiner) markTried() { j.once.Do(func() { close(j.tried) }) }

func (j *joiner) awaitFirstRound() error {
	select {
	case <-j.tried:
	case <-time.After(joinTimeout):
	}
	select {
	case err := <-j.refused:
		return err
	default:
		return nil
	}
}

func (j *joiner) run(ctx context.Context) {
	first := j.round(ctx, lookUpKey)
	go func() {
		first.Wait()
		j.markTried()
	}()
	for pause, n := firstJoinPause, 0; ; pause, n = min(pause*3/2, joinInterval), n+1 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if pause < joinInterval || n%settledRounds == 0 || j.missing() {
			j.round(ctx, lookUpKey)
		}
	}
}

// missing reports whether this node is alone, has lost a peer, or is not yet known at its address.
func (j *joiner) missing() bool {
	members := j.members.Members()
	failed := func(node cluster.Node) bool { return node.Status == cluster.Failed }
	return len(members) < 2 || slices.ContainsFunc(members, failed) || j.disputed.Load()
}

// TryAll returns once every address that may hold another member has been tried, and Members shows who was found.
func (m *Membership) TryAll(ctx context.Context) {
	// It looks the names up itself, or it would not know which attempts another round's look-up leads to.
	attempts, ended := m.joiner.round(ctx, "the addresses of "), make(chan struct{})
	go func() {
		attempts.Wait()
		close(ended)
	}()
	select {
	case <-ended:
		m.refresh()
	case <-ctx.Done():
	}
}

const lookUpKey = "the address of "

// round starts an attempt on each target that needs one, and returns without waiting for them. Rounds that give the
// same lookUp share their look-ups of names.
func (j *joiner) round(ctx context.Context, lookUp string) *sync.WaitGroup {
	// Peers take a new address for a name only once the old one has failed, so it is announced until they do.
	announce := j.disputed.Swap(false)
	attempts := new(sync.WaitGroup)
	try := func(addr string) {
		if announce || !j.holdsLiveMember(addr) {
			j.attempt(attempts, addr, func() error { return j.join(ctx, addr) })
		}
	}
	for _, addr := range slices.Concat(j.members.peers.addresses(), j.mesh.Connected(transport.Raft)) {
		try(addr)
	}
	for _, seed := range j.seeds {
		j.attempt(attempts, lookUp+seed, func() error {
			ctx, cancel := context.WithTimeout(ctx, joinTimeout)
			defer cancel()
			host, port, _ := net.SplitHostPort(seed)
			ips, err := net.DefaultResolver.LookupHost(ctx, host)
			for _, ip := range ips {
				try(net.JoinHostPort(ip, port))
			}
			return err
		})
	}
	return attempts
}

func (j *joiner) holdsLiveMember(addr string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(j.members.Members(), func(node cluster.Node) bool {
		return node.Status == cluster.Alive && (node.Addr == addr || node.Name == j.target(addr).name)
	})
}

// target needs j.mu.
func (j *joiner) target(key string) *target {
	if j.targets[key] == nil {
		j.targets[key] = &target{}
	}
	return j.targets[key]
}

// attempt runs do or, if the last one for this key is still running, waits for that. It logs each new kind of
// failure once.
func (j *joiner) attempt(attempts *sync.WaitGroup, key string, do func() error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	t := j.target(key)
	if done := t.done; done != nil {
		attempts.Go(func() { <-done })
		return
	}
	t.done = make(chan struct{})
	attempts.Go(func() {
		err := do()
		j.mu.Lock()
		defer j.mu.Unlock()
		close(t.done)
		t.done = nil
		failure := "unreachable"
		switch {
		case err == nil || errors.Is(err, context.Canceled):
			failure = ""
		case errors.Is(err, transport.ErrWrongKey) || errors.Is(err, transport.ErrWrongVersion):
			failure = "refused"
		case time.Since(j.started) < quietStart:
			failure = ""
		}
		if failure != "" && failure != t.failure {
			j.members.log.Warn("cannot reach a peer; still trying", "peer", key, "error", err)
		}
		t.failure = failure
	})
}

// greet returns the name of the agent at addr, and whether it is this one.
func (j *joiner) greet(ctx context.Context, addr string) (name string, self bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	conn, err := j.mesh.Dial(ctx, addr, transport.Gossip)
	if err != nil {
		return "", false, err
	}
	defer conn.Close()
	return conn.Peer(), conn.ToSelf(), nil
}

func (j *joiner) join(ctx context.Context, addr string) error {
	name, self, err := j.greet(ctx, addr)
	if err != nil {
		return err
	}
	if !self {
		// First, so that a node which missed a change of keys understands the gossip.
		if _, err := j.mesh.ShareKeys(ctx, addr); err != nil {
			return err
		}
		if err := j.exchangeViews(addr); err != nil {
			return err
		}
		j.checkName(ctx)
		j.markTried()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.target(addr).name = name
	return nil
}

// exchangeViews goes through Serf until that has worked once, since only its join overrules an earlier life's leaving.
// It takes one address at a time, so the rest go past it.
func (j *joiner) exchangeViews(addr string) error {
	if j.introduced.Load() || !j.introducing.TryLock() {
		_, err := j.members.serf.Memberlist().Join([]string{addr})
		return err
	}
	defer j.introducing.Unlock()
	_, err := j.members.serf.Join([]string{addr}, false)
	j.introduced.Store(err == nil)
	return err
}

// metPeer notes that this node is in company, whichever side made contact.
func (j *joiner) metPeer() {
	if j.namesake.Load() == nil {
		j.accepted.Store(true)
	}
}

// checkName refuses this node if another live agent has its name. Only a node that no peer has accepted yet
// checks, so the incumbent stays.
func (j *joiner) checkName(ctx context.Context) {
	j.metPeer()
	addr := j.namesake.Load()
	if addr == nil || j.accepted.Load() {
		return
	}
	if name, self, err := j.greet(ctx, *addr); err != nil || self || name != j.mesh.Name() {
		return
	}
	taken := fmt.Errorf("%w: an agent named %s is running at %s; choose another --name", ErrNameTaken, j.mesh.Name(), *addr)
	select {
	case j.refused <- taken:
	default:
	}
}

// NotifyMerge is shown every record that gossip brings, under Serf's locks.
func (j *joiner) NotifyMerge(members []*serf.Member) error {
	for _, member := range members {
		if addr := addrOf(*member); member.Name == j.mesh.Name() && addr != j.mesh.Addr() {
			j.namesake.Store(&addr)
			j.disputed.Store(true)
		}
	}
	return nil
}
