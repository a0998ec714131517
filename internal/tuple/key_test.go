package tuple

import (
	"math"
	"testing"
)

func TestAKeyDoesNotDependOnTheRestOfItsBatch(t *testing.T) {
	for _, v := range []Value{OfInt(0), OfInt(-1), OfInt(300), OfInt(math.MinInt64), OfString("a"), OfString("\xff"), OfTime(7)} {
		b := NewBatch(1)
		var alone, mixed Keys
		b.Columns[0].Append(v)
		b.Len++
		alone.Fill(b, []int{0})
		b.Columns[0].Append(OfBool(true))
		b.Len++
		mixed.Fill(b, []int{0})
		if string(alone.Key(0)) != string(mixed.Key(0)) {
			t.Errorf("%v is %q alone, and %q among others", v, alone.Key(0), mixed.Key(0))
		}
		back := make([]Column, 1)
		if AppendKeyFields(back, alone.Key(0)); Compare(back[0].Value(0), v) != 0 {
			t.Errorf("%v comes back as %v", v, back[0].Value(0))
		}
	}
}
