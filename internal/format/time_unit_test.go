package format

import (
	"log"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestAUnixTimeInAnotherUnitIsPointedOut(t *testing.T) {
	defer log.SetOutput(log.Writer())
	for _, c := range []struct{ format, times, warning, reject string }{
		{"unix_ms", "1700000000 1700000001 1700000002", "in 2023, set time.format to unix\n", ""},
		{"unix_ms", "null 1700000000", "in 2023, set time.format to unix\n", "missing"},
		{"unix_us", "1700000000.5", "set time.format to unix\n", ""},
		{"unix_us", `"1700000000000"`, "set time.format to unix_ms\n", ""},
		{"unix", "1700000000000", "", "set time.format to unix_ms\n"},
		{"unix_ms", "1700000000000000", "", "set time.format to unix_us\n"},
		{"unix_us", "1700000000000000000", "", "nanoseconds"},
		{"unix_ms", "1700000000000", "", ""},
		{"unix_ms", "0 5 1700000000", "", ""},
	} {
		var logged, text strings.Builder
		log.SetOutput(&logged)
		for time := range strings.FieldsSeq(c.times) {
			text.WriteString(`{"t":` + time + `,"padding":"so that a run can take the line"}` + "\n")
		}
		in := Input{Format: "json",
			Time: &Time{Field: "t", Format: c.format}}
		got := convert(t, in, Output{}, text.String(), "t", tuple.EventTime)
		if !strings.Contains(got, c.reject) || strings.Contains(got, "line ") != (c.reject != "") {
			t.Errorf("%v gave %s", c, got)
		}
		if said := logged.String(); !strings.Contains(said, c.warning) || strings.Count(said, "\n") != strings.Count(c.warning, "\n") {
			t.Errorf("%v logged %q", c, said)
		}
	}
}
