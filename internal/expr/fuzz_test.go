package expr

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Whatever compiles gives a value of the promised kind or a failure, and the same by column as in the machine.
func FuzzExpressions(f *testing.F) {
	for _, source := range []string{
		`count + len * -2 % 3`, `fare * 1.1 > tip ?? 0`, `not (gone > 1) or ok ? type + "!" : "b"`, `type in ["a", "Edit"]`,
		`filter(doc.prices, # > 0.1)[0:1]`, `let y = x ** 2; {a: y}`, `date + duration("1h") > date`, `type matches "^E"`,
		`$env["odd name"] == nil`, `1 < len < count`, `int(fare) / big`,
	} {
		f.Add(source)
	}
	in, b := tuple.Stream{Open: true}, tuple.NewBatch(len(sample))
	b.Len = 1
	for i, name := range slices.Sorted(maps.Keys(sample)) {
		b.Columns[i].Append(sample[name])
		in.Schema = append(in.Schema, tuple.Field{Name: name, Kind: sample[name].Kind})
	}
	f.Fuzz(func(t *testing.T, source string) {
		parsed, err := Parse(source)
		if err != nil {
			return
		}
		bound, err := parsed.Bind(in)
		if err != nil {
			return
		}
		e := bound.Evaluator()
		column, failures := e.Eval(b)
		got := column.Value(0)
		if kind := bound.Kind(); kind != tuple.Null && got.Kind != tuple.Null && got.Kind != kind {
			t.Fatalf("promised %s, and gave %s", kind, show(got))
		}
		if e.byColumn == nil || strings.Contains(source, "now") {
			return
		}
		if want, err := e.run(0); show(want) != show(got) && err == nil || (err != nil) != (len(failures) > 0) {
			t.Fatalf("by column it is %s, %v; in the machine %s, %v", show(got), failures, show(want), err)
		}
	})
}
