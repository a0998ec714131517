package simulate

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestReplayScalesToThePeakOfItsSpan(t *testing.T) {
	near := func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }
	for _, text := range []string{
		"timestamp,value\n2020-01-01 00:00:00,10\n2020-01-01 01:00:00,40\n2020-01-01 02:00:00,900\n",
		"\ufeffValue;Timestamp\r\n10,5;2020-01-01T00:00Z\r\n\r\n42;2020/01/01 01:00\r\n900;1 Jan 2020 02:00\r\n",
	} {
		got, err := Replay(folder(t, "rates.csv", text), 30*time.Minute, 80*time.Minute, 4)
		if want := []float64{0.25, 0.25, 1, 1}; err != nil || !slices.EqualFunc(got, want, near) {
			t.Errorf("%q gave %v (%v), want %v", text, got, err, want)
		}
	}
}
