package operator

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// fanout turns one field of a tuple into several tuples, each with one piece of it and the tuple's other fields.
type fanout struct {
	// from is the input column that is taken apart, or -1 if it is always null.
	from int
	// columns holds the input column of each output column; the pieces go to the one at piece, unless that is -1.
	columns carried
	piece   int
	out     tuple.Batch
}

func bindFanout(in tuple.Stream, later tuple.Needs, field, as string, kind tuple.Kind) (fanout, tuple.Stream, error) {
	from, err := expr.Column(in, field)
	columns, out := carry(withField(in, as, kind, slices.Contains(in.Running, field)), later)
	return fanout{from: from, columns: columns, piece: out.Schema.Index(as)}, out, job.Blame("field", err)
}

// carries reports whether the output has any column but the pieces.
func (f *fanout) carries() bool { return len(f.columns) > 1 || len(f.columns) == 1 && f.piece < 0 }

// emit sends pieces on, in batches of the usual size. If the fanout carries, rows holds the input row of each,
// in order.
func (f *fanout) emit(env *Env, in *tuple.Batch, pieces *tuple.Column, rows []int32) {
	f.out.Resize(len(f.columns))
	for start := 0; start < pieces.Len() && env.Context.Err() == nil; start += f.out.Len {
		end := min(start+tuple.BatchRows, pieces.Len())
		if f.carries() {
			end = start + f.fitting(in, rows[start:end])
		}
		for i, column := range f.columns {
			if out := &f.out.Columns[i]; i == f.piece {
				out.Borrow(pieces.Data)
				out.Kinds, out.Words = pieces.Kinds[start:end], pieces.Words[start:end]
			} else if from := &in.Columns[column]; from.Uniform(int(rows[start]), int(rows[end-1])+1) {
				out.Reset()
				out.Repeat(from.Value(int(rows[start])), end-start)
			} else {
				out.Select(from, rows[start:end])
			}
		}
		f.out.Len = end - start
		env.Emit(&f.out)
	}
}

// fitting is how many rows make a batch. A long field is shared here, but repeated wherever the batch is written out.
func (f *fanout) fitting(in *tuple.Batch, rows []int32) int {
	widest := 0
	for row := rows[0]; row <= rows[len(rows)-1]; row++ {
		widest = max(widest, f.width(in, row))
	}
	if widest*len(rows) < tuple.BatchBytes {
		return len(rows)
	}
	size := 0
	for n, row := range rows {
		if size += f.width(in, row); size >= tuple.BatchBytes {
			return n + 1
		}
	}
	return len(rows)
}

// width is how many bytes an input row hands on to each of its pieces.
func (f *fanout) width(in *tuple.Batch, row int32) (size int) {
	for i, column := range f.columns {
		if i != f.piece && in.Columns[column].Kinds[row].HasBytes() {
			size += int(uint32(in.Columns[column].Words[row]))
		}
	}
	return size
}
