package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/thalweg-io/thalweg/consensus"
	"github.com/thalweg-io/thalweg/internal/durable"
)

const (
	identityFile   = "agent.json"
	dataDirVersion = 1
	// A process that was just killed keeps its lock until the kernel has freed its memory.
	lockPatience = time.Second
)

// identity says whose a data folder is, and how it is laid out.
type identity struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
}

// lockDataDir creates a folder if need be, and keeps every other process out of it until unlock or this one's end.
func lockDataDir(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	lock := func() error { return syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }
	err = lock()
	for began := time.Now(); errors.Is(err, syscall.EWOULDBLOCK) && time.Since(began) < lockPatience; err = lock() {
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		folder.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("another thalweg process is using %s; stop it, or choose another --data-dir", dir)
		}
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return func() { folder.Close() }, nil
}

// readIdentity returns the name of the agent that has used a folder, or "" if none has.
func readIdentity(dir string) (string, error) {
	path := filepath.Join(dir, identityFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	var id identity
	err = json.Unmarshal(text, &id)
	switch {
	case id.Version > dataDirVersion:
		return "", fmt.Errorf("%s is from a newer Thalweg (layout %d; this one knows %d); run that one",
			dir, id.Version, dataDirVersion)
	case err != nil || id.Name == "":
		return "", fmt.Errorf("%s is damaged; delete that file, and start the agent with the --name that it had", path)
	}
	return id.Name, nil
}

// nameFor returns the name that an agent must have in a folder: the one remembered, asked for, or of the host.
func nameFor(dir, asked string) (string, error) {
	remembered, err := readIdentity(dir)
	if err != nil {
		return "", err
	}
	host, _ := os.Hostname()
	name := cmp.Or(asked, remembered, host)
	if remembered != "" && name != remembered {
		return "", fmt.Errorf("%s belongs to the node %s; start it with that --name, or give %s another --data-dir",
			dir, remembered, name)
	}
	if !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`).MatchString(name) {
		return "", fmt.Errorf("%q cannot name a node; give a --name of up to 63 letters, digits, dots, - and _", name)
	}
	return name, nil
}

// claim marks a folder as the named agent's, unless it is already.
func claim(dir, name string) error {
	if remembered, err := readIdentity(dir); err != nil || remembered != "" {
		return err
	}
	text, err := json.Marshal(identity{dataDirVersion, name})
	if err != nil {
		return err
	}
	return durable.Replace(filepath.Join(dir, identityFile), text)
}

// Recover makes the stopped agent of a data folder the only voter of its cluster, and returns its name.
func Recover(dir string) (string, error) {
	name, err := readIdentity(dir)
	if err != nil {
		return "", err
	}
	if name == "" {
		return "", fmt.Errorf("no agent has used %s; give the --data-dir of one that survives", dir)
	}
	unlock, err := lockDataDir(dir)
	if err != nil {
		return "", err
	}
	defer unlock()
	return name, consensus.Recover(dir)
}
