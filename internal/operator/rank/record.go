package rank

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// record is a row as a run of encoded values: its score, the fields of its key, and the columns that it carries.
type record []byte

// compare puts the better record first.
func (d *Definition) compare(a, b record) int {
	for i := range 1 + len(d.Key) {
		var x, y tuple.Value
		x, a = tuple.ReadValue(a)
		y, b = tuple.ReadValue(b)
		if i == 0 {
			x, y = y, x
		}
		if order := tuple.Compare(x, y); order != 0 {
			return order
		}
	}
	return bytes.Compare(a, b)
}

func appendChunk(dst, chunk []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(chunk))), chunk...)
}

func readChunk(src []byte) (chunk, rest []byte) {
	length, n := binary.Uvarint(src)
	return src[n : n+int(length)], src[n+int(length):]
}

// recorder turns rows into records and back.
type recorder struct {
	*Definition
	env       Env
	carried   []int
	evaluator *expr.Evaluator
	// groups holds the key of each row's ranking.
	groups  tuple.Keys
	scratch record
	out     *tuple.Batch
}

func newRecorder(d *Definition, env Env, carried []int, added int) *recorder {
	return &recorder{
		Definition: d, env: env, carried: carried, evaluator: d.By.Evaluator(), out: tuple.NewBatch(len(carried) + added),
	}
}

// scores yields each row that can be ranked with its score, and rejects the others.
func (r *recorder) scores(b *tuple.Batch, yield func(row int, score tuple.Value)) {
	r.groups.Fill(b, r.Per)
	column, failures := r.evaluator.Eval(b)
	for row := range b.Len {
		if len(failures) > 0 && failures[0].Row == row {
			r.reject(b, row, "by: "+failures[0].Cause)
			failures = failures[1:]
		} else if score, ok := scoreOf(column.Value(row)); ok {
			yield(row, score)
		} else {
			r.reject(b, row, fmt.Sprintf("by: %.40q is not a number or a time", tuple.AppendText(nil, column.Value(row))))
		}
	}
}

func scoreOf(v tuple.Value) (score tuple.Value, ok bool) {
	switch v.Kind {
	case tuple.String:
		if len(v.Bytes) == 0 {
			return tuple.Value{}, true
		}
		return tuple.ParseNumber(v.Bytes)
	case tuple.Float:
		return v, !math.IsNaN(v.Float())
	}
	return v, v.Kind != tuple.Bool && v.Kind != tuple.JSON
}

func (r *recorder) reject(b *tuple.Batch, row int, cause string) {
	r.env.Reject(format.RejectOf(r.In, b, row, cause))
}

// record encodes a row. The result is good until the next call.
func (r *recorder) record(b *tuple.Batch, row int, score tuple.Value) record {
	r.scratch = tuple.AppendValue(r.scratch[:0], score)
	for _, columns := range [...][]int{r.Key, r.carried} {
		for _, column := range columns {
			r.scratch = tuple.AppendValue(r.scratch, b.Columns[column].Value(row))
		}
	}
	return r.scratch
}

// emit adds a row to the output: a record's columns, and as many of added as there are columns for.
func (r *recorder) emit(rec record, added ...tuple.Value) {
	for range 1 + len(r.Key) {
		_, rec = tuple.ReadValue(rec)
	}
	for i := range r.out.Columns {
		var v tuple.Value
		if i < len(r.carried) {
			v, rec = tuple.ReadValue(rec)
		} else {
			v = added[i-len(r.carried)]
		}
		r.out.Columns[i].Append(v)
	}
	if r.out.Len++; r.out.Full() {
		r.send()
	}
}

func (r *recorder) emitRanked(rec record, position int, deleted bool) {
	r.emit(rec, tuple.OfInt(int64(position+1)), tuple.OfBool(deleted))
}

func (r *recorder) send() {
	if r.out.Len > 0 {
		r.env.Emit(r.out)
		r.out.Reset()
	}
}

// board holds the best N of the records offered to it, in order.
type board struct {
	group   []byte
	records []record
	changed bool
}

// outclasses reports whether a score is too low to be worth a record.
func (b *board) outclasses(d *Definition, score tuple.Value) bool {
	if len(b.records) < d.N {
		return false
	}
	lowest, _ := tuple.ReadValue(b.records[d.N-1])
	return tuple.Compare(score, lowest) < 0
}

// offer copies a record in if it is among the best.
func (b *board) offer(d *Definition, rec record) {
	at, _ := slices.BinarySearchFunc(b.records, rec, d.compare)
	if at >= d.N {
		return
	}
	var room record
	if len(b.records) == d.N {
		room, b.records = b.records[d.N-1], b.records[:d.N-1]
	}
	b.records, b.changed = slices.Insert(b.records, at, append(room[:0], rec...)), true
}
