package tuple

import (
	"cmp"
	"testing"
)

func TestNumbersKeepTheirValueAndOrder(t *testing.T) {
	ascending := [][2]string{
		{"-9223372036854775809", "-9223372036854775809"}, {"-9223372036854775808", "-9223372036854775808"},
		{"-01.50", "-1.50"}, {"1e-1", "0.1"}, {".5", "0.5"}, {" +007 ", "7"}, {"9007199254740992e0", "9007199254740992"},
		{"9007199254740993", "9007199254740993"}, {"9007199254740993.5", "9007199254740993.5"},
	}
	for i, pair := range ascending {
		a, ok := ParseNumber([]byte(pair[0]))
		if got := string(AppendText(nil, a)); !ok || got != pair[1] {
			t.Errorf("%q reads as %s", pair[0], got)
		}
		for j, other := range ascending {
			if b, _ := ParseNumber([]byte(other[0])); Compare(a, b) != cmp.Compare(i, j) {
				t.Errorf("%s and %s are out of order", pair[0], other[0])
			}
		}
	}
	for _, text := range []string{"", "-", ".", "1e", "1,5", "0x10", "NaN", "1.2.3", "1e999"} {
		if _, ok := ParseNumber([]byte(text)); ok {
			t.Errorf("%q reads as a number", text)
		}
	}
}
