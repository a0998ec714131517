package consensus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/hashicorp/raft"
	"github.com/zeebo/xxh3"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Bolt checksums only its first two pages, and both it and Raft panic at what they cannot read. So each entry is stored
// with a checksum, and all that Raft will need is read once before it starts.

var errDamaged = errors.New("the Raft log is damaged; if most other voters run, delete this folder and the agent copies " +
	"their log; otherwise restore the jobs from savepoints")

func damaged(cause any) error { return fmt.Errorf("%w (%v)", errDamaged, cause) }

// survivingDamage turns Bolt's panics into errors, with the faults from mapping a file that was cut short.
func survivingDamage(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		} else if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) {
			err = damaged(err)
		}
	}()
	return read()
}

func checksum(entry *raft.Log) []byte {
	fields := []byte{byte(entry.Type)}
	for _, field := range []uint64{entry.Index, entry.Term, xxh3.Hash(entry.Data)} {
		fields = binary.BigEndian.AppendUint64(fields, field)
	}
	return binary.BigEndian.AppendUint64(nil, xxh3.Hash(fields))
}

// StoreLogs keeps each entry's checksum in its Extensions, which Raft leaves to its user.
func (s *store) StoreLogs(entries []*raft.Log) error {
	summed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		summed[i] = new(*entry)
		summed[i].Extensions = checksum(entry)
	}
	err := s.BoltStore.StoreLogs(summed)
	s.warn(err)
	return err
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) GetLog(index uint64, entry *raft.Log) error {
	if err := s.BoltStore.GetLog(index, entry); err != nil {
		return err
	}
	sum := entry.Extensions
	if entry.Extensions = nil; entry.Index != index || !bytes.Equal(sum, checksum(entry)) {
		return errors.New("it is altered")
	}
	return nil
}

// checkWhole reads each entry after the snapshot that Raft will start from. If the newest snapshot is damaged that is an
// older one, which the log may no longer reach back to.
func (s *store) checkWhole() error {
	start, newest, err := s.snapshots.reach()
	if err != nil {
		return err
	}
	last, err := s.LastIndex()
	if err != nil {
		return err
	}
	for index := start + 1; index <= max(last, newest); index++ {
		if err := s.GetLog(index, new(raft.Log)); err != nil {
			return damaged(fmt.Sprintf("entry %d: %v", index, err))
		}
	}
	return nil
}
