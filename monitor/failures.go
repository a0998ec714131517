package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/durable"
	"github.com/thalweg-io/thalweg/policy"
)

const (
	failuresVersion = 1
	// keptFailures bounds the ledger, which drops its oldest.
	keptFailures = 1024
)

// failure is one outage of a node or, with a peer, one break of the link to it. Its id keeps it from counting twice,
// however many agents saw it: a node's is its boot, plus the number of outages that this boot has come back from.
type failure struct {
	Node string    `json:"node"`
	Peer string    `json:"peer,omitempty"`
	ID   uint64    `json:"id"`
	At   time.Time `json:"at"`
	// Planned is the node's own word that it meant to stop. It outweighs what others saw.
	Planned bool `json:"planned,omitempty"`
	// Over is set once the same boot has been seen alive after it.
	Over bool `json:"over,omitempty"`
}

// ledger is the failures that this agent knows of. Ledgers merge by union, so gossip may repeat and reorder them.
// It is a hint: an agent runs on if its file is damaged or cannot be written.
type ledger struct {
	path string // empty to remember only in memory
	log  *slog.Logger

	saving sync.Mutex
	mu     sync.Mutex
	stored storedFailures
	dirty  bool
}

type storedFailures struct {
	Version int `json:"version"`
	// Boot is this agent's last, and Since says from when it has known each node.
	Boot     uint64               `json:"boot"`
	Since    map[string]time.Time `json:"since"`
	Failures []failure            `json:"failures"`
}

func openLedger(dataDir string, log *slog.Logger) (*ledger, error) {
	l := &ledger{log: log}
	if dataDir != "" {
		l.path = filepath.Join(dataDir, "failures.json")
		text, err := os.ReadFile(l.path)
		if err == nil {
			err = json.Unmarshal(text, &l.stored)
		}
		if l.stored.Version > failuresVersion {
			return nil, fmt.Errorf("%s was written by a newer Thalweg (format %d); run that release", l.path, l.stored.Version)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			log.Warn("ignoring the remembered failures", "file", l.path, "error", err)
		}
	}
	if l.stored.Version = failuresVersion; l.stored.Since == nil {
		l.stored.Since = map[string]time.Time{}
	}
	return l, nil
}

// begin counts the boot before this one as a failure, unless its end is on record as planned.
// No peer need have noticed: a quick restart outruns gossip.
func (l *ledger) begin(self cluster.Node) {
	l.mu.Lock()
	last := l.stored.Boot
	l.stored.Boot, l.dirty = self.Boot, true
	l.mu.Unlock()
	if last != 0 {
		l.add(failure{Node: self.Name, ID: l.outage(self.Name, last), At: time.Now()})
	}
	l.save()
}

// outage is the id of a boot's present outage, or of its next.
func (l *ledger) outage(node string, boot uint64) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := boot
	for slices.ContainsFunc(l.stored.Failures, func(f failure) bool { return f.ID == id && f.Node == node && f.Over }) {
		id++
	}
	return id
}

// Gossip may call a node alive for this long after others have seen it fail.
const hearsay = 15 * time.Second

// outlive notes that a node is alive, so that its next outage counts anew.
func (l *ledger) outlive(node cluster.Node, now time.Time) {
	id := l.outage(node.Name, node.Boot)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, f := range l.stored.Failures {
		if f.ID == id && f.Node == node.Name && !f.Planned && now.Sub(f.At) > hearsay {
			l.stored.Failures[i].Over, l.dirty = true, true
		}
	}
}

// add reports whether a failure is news.
func (l *ledger) add(f failure) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := l.stored.Failures
	if at := slices.IndexFunc(all, func(o failure) bool { return o.ID == f.ID && o.Node == f.Node && o.Peer == f.Peer }); at >= 0 {
		news := f.Planned && !all[at].Planned
		all[at].Planned, l.dirty = all[at].Planned || news, l.dirty || news
		return news
	}
	// A clock that runs ahead must not keep a failure fresh.
	if now := time.Now(); f.At.After(now) {
		f.At = now
	}
	at, _ := slices.BinarySearchFunc(all, f.At, func(o failure, at time.Time) int { return o.At.Compare(at) })
	all = slices.Insert(all, at, f)
	l.stored.Failures, l.dirty = all[max(0, len(all)-keptFailures):], true
	return true
}

// watch notes which nodes there are.
func (l *ledger) watch(members []cluster.Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, node := range members {
		if _, known := l.stored.Since[node.Name]; !known {
			l.stored.Since[node.Name], l.dirty = time.Now(), true
		}
	}
	if len(l.stored.Since) > len(members)+keptFailures {
		maps.DeleteFunc(l.stored.Since, func(name string, _ time.Time) bool {
			return !slices.ContainsFunc(members, func(n cluster.Node) bool { return n.Name == name })
		})
	}
}

func (l *ledger) all() []failure {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.stored.Failures)
}

func (l *ledger) save() {
	l.saving.Lock()
	defer l.saving.Unlock()
	l.mu.Lock()
	if !l.dirty || l.path == "" {
		l.mu.Unlock()
		return
	}
	text, err := json.Marshal(l.stored)
	l.dirty = false
	l.mu.Unlock()
	if err == nil {
		err = durable.Replace(l.path, text)
	}
	if err != nil {
		l.log.Warn("cannot remember the failures", "error", err)
	}
}

// Rates holds the estimates for nodes, whose links have no To, and for the links that have ever failed.
type Rates map[cluster.Link]policy.FailureRate

// Of returns a node's estimate.
func (r Rates) Of(node string) policy.FailureRate { return r[cluster.Link{From: node}] }

func (l *ledger) rates(now time.Time) Rates {
	l.mu.Lock()
	defer l.mu.Unlock()
	rates := Rates{}
	for node, since := range l.stored.Since {
		rates[cluster.Link{From: node}] = policy.FailureRate{At: since}
	}
	for _, f := range l.stored.Failures {
		if f.Planned {
			continue
		}
		subject := cluster.Link{From: f.Node, To: f.Peer}
		rate := rates[subject]
		if since := l.stored.Since[f.Node]; rate.Failures == 0 {
			// An agent that joined later has the failure from gossip, and so knows of the time since.
			if rate.At = since; since.After(f.At) {
				rate.At = f.At
			}
		}
		rate.Fail(f.At)
		rates[subject] = rate
	}
	for subject, rate := range rates {
		rate.Watch(now)
		rates[subject] = rate
	}
	return rates
}

// failureEvent names the gossip that carries a failure, and is the version of its format.
const failureEvent = "failure/1"

// Rates returns this agent's estimates of how often nodes and links fail.
func (m *Membership) Rates() Rates { return m.failures.rates(time.Now()) }

// witness records a failure, and tells the others if it is news.
func (m *Membership) witness(f failure) {
	if f.At = time.Now(); m.failures.add(f) {
		m.announce(f)
	}
}

func (m *Membership) announce(f failure) {
	payload, err := json.Marshal(f)
	if err == nil {
		err = m.serf.UserEvent(failureEvent, payload, false)
	}
	if err != nil {
		m.log.Debug("a failure was not gossiped", "error", err)
	}
}

func (m *Membership) hearFailure(name string, payload []byte) {
	var f failure
	if name == failureEvent && json.Unmarshal(payload, &f) == nil {
		m.failures.add(f)
	}
}
