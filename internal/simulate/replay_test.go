package simulate

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestReplayScalesToThePeakOfItsSpan(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rates.csv")
	text := "timestamp,value\n2020-01-01 00:00:00,10\n2020-01-01 01:00:00,40\n2020-01-01 02:00:00,900\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := Replay(path, 2*time.Hour, 4)
	near := func(a, b float64) bool { return math.Abs(a-b) < 1e-9 }
	if want := []float64{0.25, 0.25, 1, 1}; err != nil || !slices.EqualFunc(got, want, near) {
		t.Fatalf("got %v (%v), want %v", got, err, want)
	}
}
