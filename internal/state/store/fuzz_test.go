package store

import (
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/internal/state"
)

func encoded(c state.Chunk) []byte {
	var b backlog
	(&segment{salt: 1}).encode(&b, c)
	return slices.Concat(b.take()...)
}

// Bytes in the middle of a segment cost at most the records that they lie in.
func FuzzSegments(f *testing.F) {
	chunks := newOwner(first).cuts(1, 2)
	sound := encoded(chunks[1])
	f.Add(sound)
	f.Add(sound[:len(sound)-1])
	f.Add([]byte{marker, marker, 0x80})
	f.Fuzz(func(t *testing.T, middle []byte) {
		seg, d := &segment{number: 1, salt: 1}, newFakeDisk()
		content := slices.Concat(encoded(chunks[0]), middle, encoded(chunks[1]))
		file, err := d.Create(seg.name())
		must(t, err)
		_, err = file.WriteAt(content, 0)
		must(t, err)
		s := opened(t, d)
		for _, point := range s.Points(first) {
			if _, err := s.Load(first, point); err != nil {
				t.Fatalf("it claims %v, and cannot load it: %v", point, err)
			}
		}
		if !s.Holds(first, at(1)) {
			t.Fatal("the record before the damage was lost")
		}
	})
}
