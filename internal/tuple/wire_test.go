package tuple_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func randomBatch(rng *rand.Rand) (*tuple.Batch, []int32) {
	b := tuple.NewBatch(rng.IntN(4))
	b.Len, b.Partial = 1+rng.IntN(50), rng.IntN(2) == 0
	for i := range b.Columns {
		first, kinds := rng.IntN(8), 1+rng.IntN(2)*7
		for column := &b.Columns[i]; column.Len() < b.Len; {
			v := tuple.Value{Kind: tuple.Kind((first + rng.IntN(kinds)) % 8), Word: rng.Uint64() >> rng.IntN(64)}
			v.Bytes = bytes.Repeat([]byte{byte(v.Word)}, rng.IntN(3)*rng.IntN(100))
			column.Repeat(v, min(1+rng.IntN(3), b.Len-column.Len()))
		}
	}
	var rows []int32
	for row := range b.Len {
		if rng.IntN(4) > 0 {
			rows = append(rows, int32(row))
		}
	}
	return b, rows
}

func TestRowsSurviveTheWireAndACopy(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var decoded tuple.Batch
	for range 2000 {
		b, rows := randomBatch(rng)
		if err := decoded.Decode(b.Encode(nil, rows)); err != nil || decoded.Len != len(rows) || decoded.Partial != b.Partial {
			t.Fatalf("decoded %d of %d rows: %v", decoded.Len, len(rows), err)
		}
		for i := range b.Columns {
			var copied tuple.Column
			copied.AppendRows(&b.Columns[i], rows)
			for at, row := range rows {
				want := b.Columns[i].Value(int(row))
				for _, got := range []tuple.Value{decoded.Columns[i].Value(at), copied.Value(at)} {
					if got.Kind != want.Kind || got.Word != want.Word || !bytes.Equal(got.Bytes, want.Bytes) {
						t.Fatalf("got %v, want %v", got, want)
					}
				}
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 20 {
		b, rows := randomBatch(rng)
		encoded := b.Encode(nil, rows)
		f.Add(encoded)
		f.Add(encoded[:len(encoded)/2])
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var b tuple.Batch
		if b.Decode(encoded) != nil {
			return
		}
		for i := range b.Columns {
			for row := range b.Len {
				if len(b.Columns[i].Value(row).Bytes) > len(encoded) {
					t.Fatal("a value is longer than its batch")
				}
			}
		}
	})
}
