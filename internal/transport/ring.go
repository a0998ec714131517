package transport

import (
	"cmp"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/thalweg-io/thalweg/internal/durable"
)

const (
	ringVersion = 1
	// MaxKeys bounds the keys that are accepted at once, as a packet may have to be tried with each.
	MaxKeys = 8
)

// Ring holds the keys that a node accepts, one of which is in use: the one that it prefers, and seals packets with.
//
// Rings are not replicated through Raft, whose files must hold no key, and which a node can only reach once it has a
// key. Instead any two merge to the same result in any order: a removal is for good, and the latest use wins.
type Ring struct {
	// path is where changes are kept; if it is empty, they are not.
	path string
	// changed is told of each change, after it has taken effect.
	changed func()

	changing sync.Mutex
	state    atomic.Pointer[ringState]
}

// ringEntry is what nodes store, and tell each other, of one key.
type ringEntry struct {
	ID string `json:"id"`
	// Key is empty once it has been removed.
	Key string `json:"key,omitempty"`
	// Used is highest for the key in use.
	Used uint64 `json:"used,omitempty"`
}

type ringFile struct {
	Version int         `json:"version"`
	Keys    []ringEntry `json:"keys"`
}

// ringState never changes.
type ringState struct {
	entries []ringEntry
	// accepted starts with the key in use.
	accepted []*ringKey
}

// ringKey is a key with what is derived from it.
type ringKey struct {
	Key
	id      string
	signer  ed25519.PrivateKey
	packets cipher.AEAD
	api     func() (*tls.Config, error)
}

// KeyState is what may be shown of a key.
type KeyState struct {
	ID             string
	InUse, Removed bool
}

// OpenRing returns the ring that is kept at a path, if it knows the given key, removed or not. A key that it does not
// know was put there on purpose, for a node that missed a rotation, and starts a ring of its own, in which
// what was removed stays so.
func OpenRing(path string, key Key) (*Ring, error) {
	r := &Ring{path: path, changed: func() {}}
	alone, _ := stateOf([]ringEntry{{ID: key.ID(), Key: key.String()}}) // the entry is sound
	r.state.Store(alone)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	var file ringFile
	err = json.Unmarshal(text, &file)
	if file.Version > ringVersion {
		return nil, fmt.Errorf("%s is from a newer Thalweg; run that one", path)
	}
	state, unsound := stateOf(file.Keys)
	if err != nil || unsound != nil {
		return nil, fmt.Errorf("%s is damaged; delete it, and start the agent with the key in use as --key-file", path)
	}
	if find(state.entries, key.ID()) < 0 {
		removed := slices.DeleteFunc(state.entries, func(e ringEntry) bool { return e.Key != "" })
		state, _ = stateOf(append(removed, alone.entries...)) // these are sound too
	}
	r.state.Store(state)
	return r, nil
}

func find(entries []ringEntry, id string) int {
	return slices.IndexFunc(entries, func(e ringEntry) bool { return e.ID == id })
}

func stateOf(entries []ringEntry) (*ringState, error) {
	slices.SortFunc(entries, func(a, b ringEntry) int { return cmp.Or(cmp.Compare(b.Used, a.Used), cmp.Compare(a.ID, b.ID)) })
	state := &ringState{entries: entries}
	for _, entry := range entries {
		if entry.Key == "" {
			continue
		}
		key, err := ParseKey(entry.Key)
		if err != nil || key.ID() != entry.ID {
			return nil, fmt.Errorf("the key %s is damaged", entry.ID)
		}
		state.accepted = append(state.accepted, &ringKey{
			Key: key, id: entry.ID, signer: ed25519.NewKeyFromSeed(key.derive("mesh")), packets: key.packetCipher(),
			api: sync.OnceValues(key.ServerTLS),
		})
	}
	if len(state.accepted) == 0 {
		return nil, errors.New("no key would be left")
	}
	return state, nil
}

func (r *Ring) accepted() []*ringKey { return r.state.Load().accepted }

// key returns an accepted key, or nil.
func (r *Ring) key(id string) *ringKey {
	for _, key := range r.accepted() {
		if key.id == id {
			return key
		}
	}
	return nil
}

// InUse returns the key in use.
func (r *Ring) InUse() Key { return r.accepted()[0].Key }

// States lists every key that the ring has ever had.
func (r *Ring) States() (states []KeyState) {
	state := r.state.Load()
	for _, entry := range state.entries {
		states = append(states, KeyState{ID: entry.ID, InUse: entry.ID == state.accepted[0].id, Removed: entry.Key == ""})
	}
	return states
}

// Verify returns the role of a token that an accepted key made and that has not expired.
func (r *Ring) Verify(text string) (Role, error) {
	t, err := parseToken(text)
	if err != nil {
		return "", err
	}
	if key := r.key(t.keyID()); key != nil {
		return key.Verify(text)
	} else if find(r.state.Load().entries, t.keyID()) >= 0 {
		return "", ErrTokenRevoked
	}
	return "", ErrTokenForeign
}

func (t token) keyID() string { return hex.EncodeToString(t.pin()[:idSize]) }

// KeyRefusal says why a ring cannot be changed as asked.
type KeyRefusal string

func (r KeyRefusal) Error() string { return string(r) }

// Add has the ring accept a key, besides those that it does.
func (r *Ring) Add(key Key) error {
	return r.change(func(entries []ringEntry) ([]ringEntry, error) {
		switch at := find(entries, key.ID()); {
		case at >= 0 && entries[at].Key == "":
			return nil, KeyRefusal("the key " + key.ID() + " was removed, which is for good; make another with `thalweg keygen`")
		case at >= 0:
			return entries, nil
		case len(r.accepted()) >= MaxKeys:
			return nil, KeyRefusal(fmt.Sprintf("the cluster accepts %d keys already; remove one", MaxKeys))
		}
		// A key that has only ever been in a key file was never stamped, and must stay ahead of the new one.
		entries[find(entries, r.accepted()[0].id)].Used = entries[0].Used + 1
		return append(entries, ringEntry{ID: key.ID(), Key: key.String()}), nil
	})
}

// Use makes an accepted key the one in use.
func (r *Ring) Use(id string) error {
	return r.change(func(entries []ringEntry) ([]ringEntry, error) {
		if r.key(id) == nil {
			return nil, KeyRefusal("the cluster does not accept the key " + id + "; `thalweg keys add` it first")
		}
		if r.accepted()[0].id != id {
			entries[find(entries, id)].Used = entries[0].Used + 1
		}
		return entries, nil
	})
}

// Remove forgets a key that is not in use. Its tokens stop working, and nodes that have no other are cut off.
func (r *Ring) Remove(id string) error {
	return r.change(func(entries []ringEntry) ([]ringEntry, error) {
		at := find(entries, id)
		switch {
		case at < 0:
			return nil, KeyRefusal("the cluster has no key " + id + "; `thalweg keys list` lists them")
		case r.accepted()[0].id == id:
			return nil, KeyRefusal("the key " + id + " is in use; `thalweg keys use` another first")
		}
		entries[at].Key = ""
		return entries, nil
	})
}

func (r *Ring) merge(others []ringEntry) error {
	return r.change(func(entries []ringEntry) ([]ringEntry, error) {
		for _, other := range others {
			at := find(entries, other.ID)
			if at < 0 {
				entries = append(entries, other)
				continue
			}
			if entries[at].Used = max(entries[at].Used, other.Used); other.Key == "" {
				entries[at].Key = ""
			}
		}
		return entries, nil
	})
}

// change makes an edit durable before it takes effect, so that no peer counts on what a restart would undo.
func (r *Ring) change(edit func([]ringEntry) ([]ringEntry, error)) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	old := r.state.Load().entries
	entries, err := edit(slices.Clone(old))
	if err != nil || slices.Equal(entries, old) {
		return err
	}
	state, err := stateOf(entries)
	if err != nil {
		return err
	}
	if r.path != "" {
		text, _ := json.Marshal(ringFile{ringVersion, entries}) // strings and numbers never fail
		if err := durable.Replace(r.path, text); err != nil {
			return fmt.Errorf("keep the keys: %w", err)
		}
	}
	r.state.Store(state)
	r.changed()
	return nil
}
