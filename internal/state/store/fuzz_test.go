package store

import (
	"testing"
)

// Bytes in the middle of a segment cost at most the records that they lie in.
func FuzzSegments(f *testing.F) {
	chunks := newOwner(first).cuts(1, 2)
	sound, _ := (&segment{salt: 1}).encode(nil, chunks[1])
	f.Add(sound)
	f.Add(sound[:len(sound)-1])
	f.Add([]byte{marker, marker, 0x80})
	f.Fuzz(func(t *testing.T, middle []byte) {
		seg, d := &segment{number: 1, salt: 1}, newFakeDisk()
		content, _ := seg.encode(nil, chunks[0])
		content, _ = seg.encode(append(content, middle...), chunks[1])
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
