package engine

import (
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func FuzzDataLinkFrames(f *testing.F) {
	b := tuple.NewBatch(1)
	b.Columns[0].Append(tuple.OfString("text"))
	frame, _ := appendBatch(nil, 1, tuplesMessage, b, []int32{0, 0})
	for _, kind := range []messageKind{watermarkMessage, barrierMessage, creditMessage, markerMessage} {
		frame = appendMessage(frame, 2, message{kind: kind, watermark: 5, marker: &marker{}})
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		_ = readMessages(frame, func(id uint64, m message) error {
			if m.parcel != nil {
				for i := range m.parcel.Columns {
					if m.parcel.Columns[i].Len() != m.parcel.Len {
						t.Fatal("a column is not as long as its batch")
					}
				}
				return nil
			}
			return readMessages(appendMessage(nil, id, m), func(sameID uint64, same message) error {
				if sameID != id || same.kind != m.kind || same.watermark != m.watermark || same.barrier != m.barrier {
					t.Fatalf("%+v was passed on as %+v", m, same)
				}
				return nil
			})
		})
	})
}
