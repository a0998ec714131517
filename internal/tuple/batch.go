package tuple

import "slices"

// Producers start a new batch once one has this many rows or about this many bytes.
const (
	BatchRows  = 4096
	BatchBytes = 1 << 20
)

// Batch is a run of tuples, as columns in the order of a Schema. It may have rows and no columns.
// Whoever receives a batch only borrows it: read-only, and until the call returns.
type Batch struct {
	Len     int
	Columns []Column
	// Partial marks the output of a combiner. Its first column holds encoded keys as String;
	// the rest is the operator's own business.
	Partial bool
}

// NewBatch returns an empty batch of the given width.
func NewBatch(columns int) *Batch { return &Batch{Columns: make([]Column, columns)} }

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	b.Len = 0
	for i := range b.Columns {
		b.Columns[i].Reset()
	}
}

// Resize sets the number of columns, reusing those that the batch once had.
func (b *Batch) Resize(columns int) {
	b.Columns = slices.Grow(b.Columns[:0], columns)[:columns]
}

// Select makes b the given rows of from, borrowing their bytes.
func (b *Batch) Select(from *Batch, rows []int32) {
	b.Resize(len(from.Columns))
	b.Len, b.Partial = len(rows), from.Partial
	for i := range b.Columns {
		b.Columns[i].Select(&from.Columns[i], rows)
	}
}

// Full reports whether a batch that is being built should be sent on.
func (b *Batch) Full() bool {
	size := 0
	for i := range b.Columns {
		if !b.Columns[i].borrowed {
			size += len(b.Columns[i].Data)
		}
	}
	return b.Len >= BatchRows || size >= BatchBytes
}
