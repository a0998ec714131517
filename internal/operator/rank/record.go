package rank

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/expr"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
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

func (r record) score() tuple.Value {
	score, _ := tuple.ReadValue(r)
	return score
}

// recorder turns rows into records and back.
type recorder struct {
	*Definition
	env keyed.Env
	// carried lists the input columns that a record holds, and places where each goes in the output.
	carried, places []int
	evaluator       *expr.Evaluator
	// groups holds the key of each row's ranking or, if the batch is of a sole ranking, that of its first row.
	groups  tuple.Keys
	sole    bool
	first   tuple.Batch
	checked tuple.Column
	scratch record
	out     *tuple.Batch
}

func newRecorder(d *Definition, env keyed.Env, carried []int, added int) *recorder {
	r := &recorder{Definition: d, env: env, carried: carried, evaluator: d.By.Evaluator(), out: tuple.NewBatch(len(carried) + added)}
	for i := range carried {
		r.places = append(r.places, i)
	}
	return r
}

func (r *recorder) findGroups(b *tuple.Batch) {
	varies := func(column int) bool { return !b.Columns[column].Uniform(0, b.Len) }
	if r.sole = b.Len > 0 && !slices.ContainsFunc(r.Per, varies); r.sole {
		r.first.Select(b, []int32{0})
		b = &r.first
	}
	r.groups.Fill(b, r.Per)
}

func (r *recorder) group(row int) (hash uint64, key []byte) {
	if r.sole {
		row = 0
	}
	return r.groups.Hashes[row], r.groups.Key(row)
}

// unranked is the kind of score of a row that has been rejected.
const unranked = tuple.Bool

// scores starts on a batch: it returns each row's score, and rejects the rows that cannot be ranked.
func (r *recorder) scores(b *tuple.Batch) *tuple.Column {
	r.findGroups(b)
	column, failures := r.evaluator.Eval(b)
	if column.All(tuple.Int) {
		return column
	}
	r.checked.Reset()
	for row := range b.Len {
		score, ok := scoreOf(column.Value(row))
		if len(failures) > 0 && failures[0].Row == row {
			r.reject(b, row, "by: "+failures[0].Cause)
			score, failures = tuple.Value{Kind: unranked}, failures[1:]
		} else if !ok {
			r.reject(b, row, fmt.Sprintf("by: %.40q is not a number or a time", tuple.AppendText(nil, column.Value(row))))
			score = tuple.Value{Kind: unranked}
		}
		r.checked.Append(score)
	}
	return &r.checked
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
			r.scratch = b.Columns[column].Store(r.scratch, row)
		}
	}
	return r.scratch
}

// emit adds a row to the output: a record's columns, and as many of added as there are columns for.
func (r *recorder) emit(rec record, added ...tuple.Value) {
	for range 1 + len(r.Key) {
		_, rec = tuple.ReadValue(rec)
	}
	for _, place := range r.places {
		rec = r.out.Columns[place].AppendStored(rec)
	}
	for i := len(r.places); i < len(r.out.Columns); i++ {
		r.out.Columns[i].Append(added[i-len(r.places)])
	}
	if r.out.Len++; r.out.Full() {
		r.send()
	}
}

func rankAt(position int) tuple.Value { return tuple.OfInt(int64(position + 1)) }

func (r *recorder) emitRanked(rec record, position int, deleted bool) {
	r.emit(rec, rankAt(position), tuple.OfBool(deleted))
}

func (r *recorder) send() {
	if r.out.Len > 0 {
		r.env.Emit(r.out)
		r.out.Reset()
	}
}
