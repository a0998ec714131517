package simulate

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestRoundTripsAreReadHoweverTheyWereSaved(t *testing.T) {
	for _, text := range []string{
		"src,dst,min_ms,avg_ms\nus,eu,1,68.5\neu,ap,1,200\n",
		"\ufeffRound trips\r\n\r\nSrc;Dst;Min ms;Avg ms\r\nus;eu;1;68,5\r\n\r\neu;ap;1;200\r\n",
	} {
		shape, err := ParseShape(folder(t, "rtt.csv", text), "1.5Gbit")
		if err != nil || !slices.Equal(shape.Domains(), []string{"us", "eu", "ap"}) || shape.BitsPerSecond != 1.5e9 ||
			shape.RoundTrip("eu", "us") != 68500*time.Microsecond || shape.RoundTrip("eu", "eu") != 0 {
			t.Errorf("%q gave %+v (%v)", text, shape, err)
		}
	}
}

func TestParseShape(t *testing.T) {
	if shape, err := ParseShape("40ms", ""); err != nil || shape.RoundTrip("a", "b") != 40*time.Millisecond {
		t.Errorf("a plain duration gave %+v (%v)", shape, err)
	}
	if shape, err := ParseShape("", ""); shape != nil || err != nil {
		t.Errorf("nothing gave %+v (%v)", shape, err)
	}
	file := func(text string) string { return folder(t, "rtt.csv", text) }
	for _, bad := range [][3]string{
		{"40", "", "such as 40ms"}, {"-1ms", "", "between 0 and 2s"}, {"", "100", "100Mbit"}, {"", "0Mbit", "at least"},
		{file("a,b\n1,2\n"), "", "src"}, {file("src,dst,avg_ms\na,b,far\n"), "", "rtt.csv:2"},
		{file("src,dst,avg_ms\na,,1\n"), "", "dst is empty"}, {file("src,dst,avg_ms\n"), "", "no rows"},
	} {
		if _, err := ParseShape(bad[0], bad[1]); err == nil || !strings.Contains(err.Error(), bad[2]) {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}
