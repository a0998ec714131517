package agent

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/thalweg-io/thalweg/internal/durable"
	"github.com/thalweg-io/thalweg/migrate"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// The file is this version, the state as MessagePack, and a CRC-32 of both.
const fileLogVersion = 1

// fileLog is the replicated state of a cluster of one, kept in a file that is replaced whole.
type fileLog struct {
	path     string
	applying sync.Mutex
	state    atomic.Pointer[protocol.State]
	changed  migrate.Bell
	failed   chan error
}

func openFileLog(path string) (*fileLog, error) {
	l := &fileLog{path: path, changed: migrate.NewBell(), failed: make(chan error, 1)}
	l.state.Store(&protocol.State{})
	stored, err := os.ReadFile(path)
	end := len(stored) - crc32.Size
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return l, nil
	case err != nil:
		return nil, err
	// A newer format may have another checksum, and must not be taken for damage.
	case len(stored) > 0 && stored[0] > fileLogVersion:
		return nil, fmt.Errorf("%s has format %d, and this release reads format %d; run a newer release",
			path, stored[0], fileLogVersion)
	case end < 1 || crc32.ChecksumIEEE(stored[:end]) != binary.BigEndian.Uint32(stored[end:]):
		return nil, fmt.Errorf("%s is damaged; put it back from a backup, or start again in an empty folder", path)
	}
	return l, msgpack.Unmarshal(stored[1:end], l.state.Load())
}

func (l *fileLog) State() protocol.State        { return *l.state.Load() }
func (l *fileLog) Verify(context.Context) error { return nil }

func (l *fileLog) Apply(_ context.Context, c protocol.Command) error {
	l.applying.Lock()
	defer l.applying.Unlock()
	next, err := l.State().Apply(l.State().Index+1, c)
	if err != nil {
		return err
	}
	next.Events = nil
	if err := l.save(next); err != nil {
		select {
		case l.failed <- fmt.Errorf("cannot record an epoch: %w; put that right and run the same command again", err):
		default:
		}
		return err
	}
	l.state.Store(&next)
	l.changed.Ring()
	return nil
}

func (l *fileLog) save(state protocol.State) error {
	encoded, err := msgpack.Marshal(state)
	if err != nil {
		return err
	}
	stored := append([]byte{fileLogVersion}, encoded...)
	return durable.Replace(l.path, binary.BigEndian.AppendUint32(stored, crc32.ChecksumIEEE(stored)))
}
