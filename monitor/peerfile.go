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
)

const (
	peerFileVersion = 1
	// unseenLife is how long a remembered peer that never shows up is still tried, if others did.
	unseenLife = 24 * time.Hour
)

// peerFile remembers the members' addresses, so that a restarted agent finds them without --join. It is a hint:
// an agent runs on if it is damaged or cannot be written.
type peerFile struct {
	path   string // empty to remember only in memory
	log    *slog.Logger
	opened time.Time

	mu     sync.Mutex
	unseen map[string]string // name to address: from the last run, and not met in this one
	saved  map[string]string // those, and the members
}

type storedPeers struct {
	Version int               `json:"version"`
	Peers   map[string]string `json:"peers"`
}

func openPeerFile(dataDir string, log *slog.Logger) (*peerFile, error) {
	f := &peerFile{log: log, opened: time.Now()}
	if dataDir == "" {
		return f, nil
	}
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, err
	}
	f.path = filepath.Join(dataDir, "peers.json")
	var stored storedPeers
	text, err := os.ReadFile(f.path)
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if stored.Version > peerFileVersion {
		return nil, fmt.Errorf("%s was written by a newer Thalweg (format %d); run that release", f.path, stored.Version)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("ignoring the remembered peers", "file", f.path, "error", err)
	}
	f.unseen, f.saved = stored.Peers, maps.Clone(stored.Peers)
	return f, nil
}

func (f *peerFile) addresses() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.saved))
}

func (f *peerFile) update(members []cluster.Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	peers := map[string]string{}
	for _, node := range members {
		peers[node.Name] = node.Addr
		delete(f.unseen, node.Name)
	}
	if len(members) > 1 && time.Since(f.opened) > unseenLife {
		clear(f.unseen)
	}
	maps.Copy(peers, f.unseen)
	if maps.Equal(peers, f.saved) {
		return
	}
	f.saved = peers
	if err := f.write(); err != nil {
		f.log.Warn("cannot remember the peers; after a restart this agent will need --join", "error", err)
	}
}

// forget drops a peer that was not met in this run, from the next update on, and reports whether there was one.
func (f *peerFile) forget(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, remembered := f.unseen[name]
	delete(f.unseen, name)
	return remembered
}

func (f *peerFile) write() error {
	if f.path == "" {
		return nil
	}
	text, err := json.Marshal(storedPeers{Version: peerFileVersion, Peers: f.saved})
	if err != nil {
		return err
	}
	return durable.Replace(f.path, text)
}
