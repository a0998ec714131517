package consensus

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

var identityKey = []byte("thalweg identity")

// lineage says which history a log belongs to. Logs of different lineages are never mixed.
type lineage struct {
	// Cluster is drawn when a cluster forms. It is 0 on a node that belongs to none yet.
	Cluster uint64
	// Generation rises with each Recover.
	Generation uint64
}

func (l lineage) supersedes(other lineage) bool {
	return l.Cluster == other.Cluster && l.Generation > other.Generation
}

// identity is stored with the log, so that neither outlives the other.
type identity struct {
	Name string
	// Disk is drawn when the log is created. Raft knows a server by name and disk, so a node that was wiped, and
	// has forgotten its votes and entries, is to Raft a dead server and a new one.
	Disk    uint64
	Lineage lineage
}

// address is what Raft holds for a server. Where that server listens is looked up at each dial.
func (i identity) address() raft.ServerAddress {
	return raft.ServerAddress(strconv.FormatUint(i.Disk, 36) + "@" + i.Name)
}

func (s *store) loadIdentity(name string) error {
	encoded, err := s.Get(identityKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		s.self = identity{Name: name, Disk: rand.Uint64()}
		return s.setLineage(lineage{})
	} else if err != nil {
		return err
	}
	if err := decode(encoded, &s.self); err != nil {
		return err
	}
	if name != "" && name != s.self.Name {
		return fmt.Errorf("it belongs to the node %[1]s; start with --name %[1]s, or with another --data-dir", s.self.Name)
	}
	return nil
}

func (s *store) identity() identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.self
}

// adopt binds a log that has no lineage to this one, and reports whether the log now has it.
func (s *store) adopt(l lineage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.self.Lineage == (lineage{}) {
		s.warn(s.setLineage(l))
	}
	return s.self.Lineage == l
}

// setLineage needs s.mu, or a store that is not yet shared.
func (s *store) setLineage(l lineage) error {
	next := s.self
	next.Lineage = l
	encoded, err := encode(next)
	if err == nil {
		err = s.Set(identityKey, encoded)
	}
	if err == nil {
		s.self = next
	}
	return err
}
