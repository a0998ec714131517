package expr

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func decimal(text string) tuple.Value { return tuple.Value{Kind: tuple.Decimal, Bytes: []byte(text)} }

var sample = map[string]tuple.Value{
	"count": tuple.OfInt(3), "len": tuple.OfInt(2), "big": tuple.OfInt(math.MaxInt64), "x": tuple.OfFloat(1.5),
	"fare": decimal("10.10"), "tip": decimal("0.2"), "type": tuple.OfString("Edit"), "odd name": tuple.OfInt(7),
	"date": tuple.OfTime(3_600_000_000), "ok": tuple.OfBool(true),
	"doc": {Kind: tuple.JSON, Bytes: []byte(`{"user":{"id":9007199254740993},"prices":[0.1,0.2,3],"tags":["a","<b>"]}`)},
}

func bindSample(t testing.TB, source string, rows int) (*Evaluator, *tuple.Batch) {
	t.Helper()
	in, b := tuple.Stream{Open: true}, tuple.NewBatch(len(sample))
	b.Len = rows
	for name, v := range sample {
		b.Columns[len(in.Schema)].Repeat(v, rows)
		in.Schema = append(in.Schema, tuple.Field{Name: name})
	}
	return bind(t, source, in).Evaluator(), b
}

func bind(t testing.TB, source string, in tuple.Stream) *Bound {
	t.Helper()
	e, err := Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	bound, err := e.Bind(in)
	if err != nil {
		t.Fatal(source, err)
	}
	return bound
}

func show(v tuple.Value) string {
	return strings.TrimSpace(v.Kind.String() + " " + string(tuple.AppendText(nil, v)))
}

func TestResults(t *testing.T) {
	for source, want := range map[string]string{
		`count + len`: "int 5", `len(type) + len`: "int 6", `$env["odd name"] % 4`: "int 3", `count / 2`: "float 1.5",
		`fare + tip`: "decimal 10.30", `fare * 1.1`: "decimal 11.110", `tip - 1`: "decimal -0.8", `x * 0.5`: "float 0.75",
		`fare * big`: "decimal 93156057572233235650.70", `tip == 0.2`: "bool true", `1 < len < count`: "bool true",
		`gone > 1`: "null", `not (gone > 1)`: "null", `gone + 1`: "null", `gone == nil`: "bool true", `gone ?? 4`: "int 4",
		`gone > 1 or ok`: "bool true", `gone != null`: "bool false", `lower(gone)`: "null", `gone > 1 ? 1 : "b"`: "string b",
		`len != 2 and 1 / (len - 2) > 0`: "bool false", `type in ["a", "Edit"]`: "bool true", `count not in 1..2`: "bool true",
		`doc.user.id`: "int 9007199254740993", `doc.nothing.at.all`: "null", `doc?.tags[5]`: "null", `"a" in doc.tags`: "bool true",
		`doc.prices[0] + doc.prices[1]`: "decimal 0.3", `filter(doc.prices, # > 0.1)`: "json [0.2,3]", `doc.tags`: `json ["a","<b>"]`,
		`max(doc.prices)`: "int 3", `sum(doc.prices[2:], # * 2)`: "int 6", `round(fare)`: "float 10", `int(fare)`: "int 10",
		`string(fare)`: "string 10.10", `float("2.5")`: "float 2.5", `type | lower() | upper()`: "string EDIT",
		`date.Hour()`: "int 1", `gone.Hour()`: "null", `date + duration("1h") > date`: "bool true", `date - date`: "string 0s",
		`date.In(timezone("Asia/Tokyo")).Hour()`: "int 10", `date("2024-01-02").Month() == 1`: "bool true",
		`let y = count * 2; y + count`: "int 9", `type[0:2] + "!"`: "string Ed!", `lower(type) matches "^e"`: "bool true",
		`{a: fare, b: gone}`: `json {"a":10.10,"b":null}`, `split(type, "d")[1]`: "string it", `doc.tags == ["a", "<b>"]`: "bool true",
		`big + 1`: "fails: 64-bit", `count % 0`: "fails: by zero", `type > 1`: `fails: the string "Edit"`, `int(x * 1e30)`: "fails: 64-bit",
	} {
		e, b := bindSample(t, source, 1)
		column, failures := e.Eval(b)
		if cause, fails := strings.CutPrefix(want, "fails: "); fails {
			if len(failures) != 1 || !strings.Contains(failures[0].Cause, cause) || column.Kinds[0] != tuple.Null {
				t.Errorf("%s: failures %v, want %q", source, failures, cause)
			}
		} else if got := show(column.Value(0)); got != want || len(failures) > 0 {
			t.Errorf("%s = %s %v, want %s", source, got, failures, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	in := tuple.Stream{Schema: tuple.Schema{{Name: "fare", Kind: tuple.String}}, Fields: []string{"fare"}}
	for source, want := range map[string]string{
		`fare > 10`: "`fields: {fare: float}`", `2 * fare`: "{fare: float}", `fare in [1]`: "{fare: float}", `!fare`: "{fare: bool}",
		`fair`: `did you mean "fare"`, `lowr(fare)`: `did you mean "lower"`, `fare >`: "unexpected token", ``: "empty",
		`Unit Price`: "unit_price", `Amount (EUR)`: "unit_price",
		`$env[fare]`: "in quotes", `fare matches "("`: "missing closing",
		strings.Repeat("1 < (", 40) + "1" + strings.Repeat(") < 1", 40): "too large",
	} {
		e, err := Parse(source)
		if err == nil {
			_, err = e.Bind(in)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", source, err, want)
		}
	}
}

func TestFields(t *testing.T) {
	e, err := Parse(`let y = a.b; len(c) + y + $env["d e"] + c`)
	if err != nil || !slices.Equal(e.Fields(), []string{"a", "c", "d e"}) {
		t.Fatal(e, err)
	}
}

func TestEverydayFormsDoNotAllocate(t *testing.T) {
	for _, source := range []string{`type`, `1`, `count % 2 == 1 and not ok or x > 0.5`, `fare + tip * 2 > 3`,
		`type in ["a", "b"] ? -count : gone ?? 0`, `type startsWith "E" && type != "x"`, `len(lower(trim(type))) > 2`,
		`upper(string(big))`, `int(fare) + float(tip) + float(string(count))`} {
		e, b := bindSample(t, source, 100)
		if n := testing.AllocsPerRun(5, func() { e.Eval(b) }); n > 0 {
			t.Errorf("%s: %v allocations", source, n)
		}
	}
}

func randomExpression(r *rand.Rand, depth int) string {
	pick := func(list string) string { words := strings.Fields(list); return words[r.IntN(len(words))] }
	if depth == 0 {
		return pick(`a b c a b c 0 1 7 2.5 0.908 1e300 true false nil "x"`)
	}
	sub := func() string { return randomExpression(r, r.IntN(depth)) }
	switch r.IntN(8) {
	case 0:
		return fmt.Sprintf("(%s %s)", pick("not -"), sub())
	case 1:
		return fmt.Sprintf("(%s ? %s : %s)", sub(), sub(), sub())
	case 3:
		return fmt.Sprintf("%s(%s)", pick("len trim lower upper string int float"), pick("a b trim(c) lower(a) string(b) (a??c)"))
	case 2:
		return fmt.Sprintf("(%s %s)", pick("a b"), pick(`in[1,"x",2.5] in[0,1,"","x"] in[nil,true,1] in[] matches"x$"`))
	}
	return fmt.Sprintf("(%s %s %s)", sub(), pick("+ - * / % ** == != < <= > >= and or ?? contains"), sub())
}

func TestColumnsAgreeWithTheVirtualMachine(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	values := []tuple.Value{{}, tuple.OfBool(true), tuple.OfBool(false), tuple.OfInt(0), tuple.OfInt(1), tuple.OfInt(-7),
		tuple.OfInt(math.MinInt64), tuple.OfInt(math.MaxInt64), tuple.OfFloat(2.5), tuple.OfFloat(-1), decimal("2.50"),
		decimal("-0.003"), decimal("123456789012345678901.5"), tuple.OfString("x"), tuple.OfString(""), tuple.OfTime(5),
		tuple.Blank(), tuple.OfTime(-5), decimal("-0.0"), decimal("1.0"), decimal("9007199254740993"), tuple.OfFloat(1e21),
		tuple.OfString("-12"), tuple.OfString("1.5e3"), tuple.OfString("Inf"), {Kind: tuple.JSON, Bytes: []byte("[1]")},
		tuple.OfString("\u00a0 İß\xffÉé Xy\t")}
	in := tuple.Stream{Schema: tuple.Schema{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
	b := tuple.NewBatch(3)
	for ; b.Len < 150; b.Len++ {
		for i := range b.Columns {
			b.Columns[i].Append(values[r.IntN(len(values))])
		}
	}
	for range 1000 {
		source := randomExpression(r, 3)
		e, err := Parse(source)
		if err != nil {
			t.Fatal(err)
		}
		bound, err := e.Bind(in)
		if err != nil {
			continue
		}
		evaluator := bound.Evaluator()
		if evaluator.byColumn == nil {
			t.Fatalf("%s is not evaluated by column", source)
		}
		column, failures := evaluator.Eval(b)
		for row := range b.Len {
			want, err := evaluator.run(row)
			failed := slices.ContainsFunc(failures, func(f Failure) bool { return f.Row == row })
			if got := column.Value(row); show(got) != show(want) || failed != (err != nil) {
				t.Fatalf("%s, row %d: %s by column, but %s, %v", source, row, show(got), show(want), err)
			}
			if bound.Kind() != tuple.Null && want.Kind != tuple.Null && want.Kind != bound.Kind() {
				t.Fatalf("%s is %s, not the promised %s", source, show(want), bound.Kind())
			}
		}
	}
}

func TestComparisonsOfWholeColumns(t *testing.T) {
	texts := []string{"", "a", "a\x00", "abcdefgh", "abcdefgi", "abcdefghijklmnop", "abcdefghijklmnoq", "abcdefghijklmnopq", "a"}
	ints := []int64{math.MinInt64, -1, 0, 1, math.MaxInt64}
	in, b := tuple.Stream{Schema: tuple.Schema{{Name: "text"}, {Name: "x"}, {Name: "y"}}}, tuple.NewBatch(3)
	for ; b.Len < len(ints)*len(ints); b.Len++ {
		b.Columns[0].Append(tuple.OfString(texts[b.Len%len(texts)]))
		b.Columns[1].Append(tuple.OfInt(ints[b.Len%len(ints)]))
		b.Columns[2].Append(tuple.OfInt(ints[b.Len/len(ints)]))
	}
	sources := []string{"x < y", "x <= y", "x == y", "x != y", "x >= y", "x > y"}
	for _, text := range texts {
		sources = append(sources, fmt.Sprintf("text == %q", text), fmt.Sprintf("text != %q", text))
	}
	for _, source := range sources {
		evaluator := bind(t, source, in).Evaluator()
		column, _ := evaluator.Eval(b)
		for row := range b.Len {
			if want, err := evaluator.run(row); err != nil || show(column.Value(row)) != show(want) {
				t.Errorf("%s, row %d: %s by column, but %s, %v", source, row, show(column.Value(row)), show(want), err)
			}
		}
	}
}
