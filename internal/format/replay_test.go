package format

import (
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestARejectedRowIsRebuiltOrSaysWhyNot(t *testing.T) {
	price, when := tuple.Field{Name: "price", Written: true}, tuple.Field{Name: tuple.EventTime, Kind: tuple.Time}
	record := tuple.Field{Name: tuple.Record, Kind: tuple.JSON}
	keep := func(schema ...tuple.Field) []byte {
		values := map[string]tuple.Value{
			"price": tuple.OfString("007.5"), tuple.EventTime: tuple.OfTime(1e6),
			tuple.Record: {Kind: tuple.JSON, Bytes: []byte(`{"price":"007.5","shop":"a"}`)},
		}
		b := tuple.NewBatch(len(schema))
		for i, field := range schema {
			b.Columns[i].Append(values[field.Name])
		}
		b.Len = 1
		return RejectOf(schema, b, 0, "").Replay
	}
	stream := func(schema ...tuple.Field) tuple.Stream { return tuple.Stream{Schema: schema, Timed: true} }
	for _, c := range []struct {
		kept []byte
		in   tuple.Stream
		want string
	}{
		{keep(price, when), stream(when, price), `"1970-01-01T00:00:01Z" "007.5" `},
		{keep(price, when), tuple.Stream{Schema: tuple.Schema{when}}, `"1970-01-01T00:00:09Z" `},
		{keep(price), stream(tuple.Field{Name: "price", Kind: tuple.Float}), `7.5 `},
		{keep(price), stream(tuple.Field{Name: "price", Kind: tuple.Bool}), "price is now of type bool"},
		{keep(record), stream(tuple.Field{Name: "shop"}, tuple.Field{Name: "absent"}), `"a" null `},
		{keep(record), stream(tuple.Field{Name: "computed", Written: true}), "the field computed"},
		{keep(price), stream(tuple.Field{Name: "shop"}), "the field shop"},
		{keep(price), stream(record), "the whole tuple"},
		{keep(price), stream(when), "the event time"},
		{keep(price), tuple.Stream{Revised: true}, "could undo a newer one"},
		{nil, stream(price), "not kept whole"},
		{[]byte("z"), stream(price), "a newer Thalweg"},
	} {
		cells, err := NewRebuilder(c.in).Row(c.kept, 9e6)
		var got []byte
		for _, cell := range cells {
			got = append(AppendJSON(got, cell), ' ')
		}
		if string(got) != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("got %s and %v, not %s", got, err, c.want)
		}
	}
}

func TestRecordsAreDecodedAgainUnderTheirOwnHeaders(t *testing.T) {
	layoutOf := func(kind string, needs ...string) *Layout {
		in := Input{Format: "csv",
			Fields: job.Mapping[string]{{Key: "n", Value: kind}}}
		layout, err := in.Layout("", tuple.Needs{"n": true}.With(needs...), true)
		if err != nil {
			t.Fatal(err)
		}
		return layout
	}
	var rejects []tuple.Reject
	for _, text := range []string{"n,shop\n1.5,a\nnone,b\n", "Sales\nshop;n\nc;2,5\nd;1\ne;1\n"} {
		reader := layoutOf("int").NewReader()
		reader.Start("file", strings.NewReader(text))
		for reader.Read(10, func(*tuple.Batch) {}, func(r tuple.Reject) { rejects = append(rejects, r) }) == nil {
		}
	}
	layout := layoutOf("float", "shop")
	decoder, got := layout.NewRedecoder(), ""
	for _, reject := range rejects {
		if again, ok := decoder.Add(reject.Raw, reject.Replay, 0); ok {
			got += string(NewRowWriter(layout.Out.Schema).Append(nil, &decoder.Batch, decoder.Batch.Len-1))
		} else if string(again.Raw) != "none,b" || again.Line != 3 || decoder.Check(again.Replay) != nil {
			t.Errorf("refused again: %+v", again)
		}
	}
	if got != `{"n":1.5,"shop":"a"}{"n":2.5,"shop":"c"}` {
		t.Errorf("got %s", got)
	}
	if err := layoutOf("float", "till").NewRedecoder().Check(rejects[0].Replay); err == nil {
		t.Error("a record without a column that the job now needs passed")
	}
}
