package tuple_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func FuzzNumbersAreExact(f *testing.F) {
	for _, text := range []string{"007", "-01.50", ".5", "9223372036854775808", "-9223372036854775808", "1e3", " +2. ", "-0.0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, ok := tuple.ParseNumber([]byte(text))
		if !ok || v.Kind == tuple.Float {
			return
		}
		want, _ := new(big.Rat).SetString(strings.TrimSpace(text))
		got, _ := new(big.Rat).SetString(string(tuple.AppendText(nil, tuple.Canonical(v))))
		if got == nil || want == nil || got.Cmp(want) != 0 || !json.Valid(tuple.AppendText(nil, v)) {
			t.Fatalf("read %s, want %v", tuple.AppendText(nil, v), want)
		}
	})
}

func FuzzStoredValues(f *testing.F) {
	var stored []byte
	for _, v := range []tuple.Value{{}, tuple.Blank(), tuple.OfInt(-1), tuple.OfString("text")} {
		stored = tuple.AppendValue(stored, v)
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		count, ok := tuple.Sound(stored)
		var column tuple.Column
		for row := 0; ok && row < count; row++ {
			v, _ := tuple.ReadValue(stored)
			if stored = column.AppendStored(stored); !bytes.Equal(column.Store(nil, row), tuple.AppendValue(nil, v)) {
				t.Fatalf("read both %v and %v", v, column.Value(row))
			}
		}
		if ok && len(stored) > 0 {
			t.Fatalf("%q is left", stored)
		}
	})
}
