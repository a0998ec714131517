package engine

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestPendingOutputComesBackAtItsOffsets(t *testing.T) {
	noise := make([]byte, pieceBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	pieces := [][]byte{bytes.Repeat([]byte("row\n"), pieceBytes), {'x'}, noise, []byte("of a later epoch")}
	p := pending{shard: state.NewShard()}
	for _, piece := range pieces {
		p.add(piece)
	}
	want := bytes.Join(pieces[:3], nil)
	got := make([]byte, len(want))
	taken, err := p.before(int64(len(want)), func(offset int64, output []byte) error {
		copy(got[offset:], output)
		return nil
	})
	if err != nil || len(taken) != 3 || !bytes.Equal(got, want) {
		t.Errorf("%d pieces came back, with error %v, or their bytes differ", len(taken), err)
	}
}

// The bytes are spelt out, since stored jobs hold them: a gap of 100 bytes, and then a piece.
func TestPendingOutputOfVersionOneIsPublished(t *testing.T) {
	p := pending{shard: state.NewShard(), end: 108}
	p.shard.Table(state.TableID{Part: 1}).Put(tuple.Hash([]byte{0}), []byte{0}, []byte{0})
	p.shard.Table(state.TableID{Part: 1, Time: 100}).Put(tuple.Hash([]byte{1}), []byte{1}, []byte("\x08\x0crow\n\x01\x04"))
	got := map[int64]string{}
	taken, err := p.before(108, func(offset int64, output []byte) error {
		got[offset] = string(output)
		return nil
	})
	if err != nil || len(taken) != 2 || len(got) != 1 || got[100] != "row\nrow\n" {
		t.Errorf("%d pieces gave %v (%v)", len(taken), got, err)
	}
}

func TestAPieceThatIsNotAsItsOffsetsSayIsRefused(t *testing.T) {
	sound := s2.EncodeSnappy(nil, []byte("row\n"))
	for name, entry := range map[string][2][]byte{
		"a newer format": {{2}, sound},
		"4 GiB long":     {pieceKey, {0xFF, 0xFF, 0xFF, 0xFF, 0x0F}},
		"cut short":      {pieceKey, sound[:len(sound)-1]},
	} {
		p := pending{shard: state.NewShard(), end: 4}
		p.shard.Table(state.TableID{Part: pendingPart}).Put(tuple.Hash(entry[0]), entry[0], entry[1])
		if _, err := p.before(4, func(int64, []byte) error { return nil }); err == nil {
			t.Errorf("a piece that is %s was published", name)
		}
	}
}
