package expr

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func randomNumber(r *rand.Rand) tuple.Value {
	units := int64(r.Uint64()) >> r.IntN(64)
	switch r.IntN(12) {
	case 0:
		return []tuple.Value{{}, tuple.Blank(), decimal("-0.00"), tuple.OfInt(math.MinInt64), tuple.OfInt(math.MaxInt64),
			tuple.OfInt(1<<53 + 1), tuple.OfFloat(math.Copysign(0, -1)), tuple.OfString("1")}[r.IntN(8)]
	case 1:
		return tuple.OfFloat(float64(units) / 1000)
	case 2, 3, 4:
		return tuple.OfInt(units)
	}
	return tuple.Value{Kind: tuple.Decimal, Bytes: placePoint(strconv.AppendInt(nil, units, 10), 0, r.IntN(1+r.IntN(20)))}
}

func TestNumbersByColumnAgreeWithBigArithmetic(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	in := tuple.Stream{Schema: tuple.Schema{{Name: "a"}, {Name: "b"}}}
	batch := tuple.NewBatch(2)
	for _, symbol := range []string{"+", "-", "*", "/", "%", "==", "!=", "<", "<=", ">", ">="} {
		op, e := operators[symbol], bind(t, "a "+symbol+" b", in).Evaluator()
		for range 10 {
			for batch.Reset(); batch.Len < 600; batch.Len += 3 {
				repeated := randomNumber(r)
				batch.Columns[1].Repeat(repeated, 3)
				for _, v := range []tuple.Value{repeated, randomNumber(r), randomNumber(r)} {
					batch.Columns[0].Append(v)
				}
			}
			column, _ := e.Eval(batch)
			for row := range batch.Len {
				a, b := batch.Columns[0].Value(row), batch.Columns[1].Value(row)
				general := op.apply
				if op.isArithmetic() && op.resultKind(a.Kind, b.Kind) == tuple.Decimal {
					general = op.onBigDecimals
				}
				want, err := general(a, b, new([]byte))
				if err != nil {
					want = tuple.Value{}
				}
				if got := column.Value(row); show(got) != show(want) {
					t.Fatalf("%s %s %s = %s, want %s", show(a), symbol, show(b), show(got), show(want))
				}
			}
		}
	}
}

func TestFixedNumbersAreSpelledAsTheLibraryWould(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for i := range 50_000 {
		f := fixed{units: int64(r.Uint64()) >> r.IntN(64), scale: r.IntN(18)}
		if i < 20_000 {
			f.scale, f.units = 8, int64(i/2)*[]int64{1, 1e4}[i%2]
		}
		want := new(big.Rat).SetFrac64(f.units, powersOfTen[f.scale]).FloatString(f.scale)
		if got := string(f.appendTo([]byte("="))); got != "="+want {
			t.Fatalf("%v is spelled %s, not %s", f, got, want)
		}
	}
}
