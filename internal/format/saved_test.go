package format

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestNumbersAsSpreadsheetsWriteThem(t *testing.T) {
	for _, c := range []struct{ kind, mark, row, want string }{
		{"decimal", "", "1 234.50,", `{"n":1234.50}`},
		{"decimal", "", "\u22127.5,", `{"n":-7.5}`},
		{"decimal", "", "1\u202f234,50;", `{"n":1234.50}`},
		{"decimal", "", "1\u00a0234;", `{"n":1234}`},
		{"decimal", "", "1.234,5;", `{"n":1234.5}`},
		{"decimal", "", "0.125;", `{"n":0.125}`},
		{"decimal", "", "1.234;", `line 2: n: "1.234" has two readings; set decimal`},
		{"decimal", ",", "1.234;", `{"n":1234}`},
		{"decimal", ".", "1.234;", `{"n":1.234}`},
		{"decimal", "", `"1,234",`, `line 2: n: "1,234" has two readings; set decimal`},
		{"decimal", "", `"1,143.93",`, `{"n":1143.93}`},
		{"decimal", "", `"1,234,567",`, `{"n":1234567}`},
		{"decimal", "", `"$1,143.93",`, `{"n":1143.93}`},
		{"decimal", "", `"($1,143.93)",`, `{"n":-1143.93}`},
		{"decimal", "", " $ (5.00) ,", `{"n":-5.00}`},
		{"decimal", "", " $ -   ,", `{"n":0}`},
		{"decimal", "", "-US$.50,", `{"n":-0.50}`},
		{"decimal", "", "£-5,", `{"n":-5}`},
		{"decimal", "", "CHF 1'234.50,", `{"n":1234.50}`},
		{"decimal", "", "1.234,50-;", `{"n":-1234.50}`},
		{"decimal", "", "-1.234,50 €;", `{"n":-1234.50}`},
		{"decimal", ",", "1.234 EUR,", `{"n":1234}`},
		{"decimal", ".", `"$1,234",`, `{"n":1234}`},
		{"decimal", "", "1.234 €,", `line 2: n: "1.234 €" has two readings`},
		{"decimal", "", "(1.234);", `line 2: n: "(1.234)" has two readings`},
		{"decimal", "", `"12,50 €",`, `line 2: n: "12,50 €" is not a number; if it has another decimal mark`},
		{"decimal", "", "1,143.93;", `line 2: n: "1,143.93" is not a number; if it has another decimal mark`},
		{"decimal", "", "\u20135,", `{"n":-5}`},
		{"decimal", ",", " 1.234 ;", `{"n":1234}`},
		{"decimal", "", `"1 234,567",`, `line 2: n: "1 234,567" is not a number; if it has another decimal mark`},
		{"decimal", ",", "1 234.567,", `line 2: n: "1 234.567" is not a number`},
		{"decimal", "", "$1,234;", `line 2: n: "$1,234" has two readings`},
		{"decimal", "", "2 M€,", `line 2: n: "2 M€" is not a number`},
		{"decimal", "", "₹.500,", `line 2: n: "₹.500" is not a number; if it means`},
		{"decimal", "", "S/.12,", `line 2: n: "S/.12" is not a number; to drop its unit, add units: ["S/."]`},
		{"decimal", "", "$1.5M,", `line 2: n: "$1.5M" is not a number`},
		{"decimal", "", "(-5),", `line 2: n: "(-5)" is not a number`},
		{"decimal", "", "-,", `line 2: n: "-" is not a number`},
		{"decimal", "", "5-7,", `line 2: n: "5-7" is not a number`},
		{"decimal", "", "USD-5,", `{"n":-5}`},
		{"decimal", "", "INV-5,", `line 2: n: "INV-5" is not a number`},
		{"decimal", "", "12 34,", `line 2: n: "12 34" is not a number`},
		{"int", "", "9007199254740993,", `{"n":9007199254740993}`},
		{"int", "", "2.0,", `{"n":2}`},
		{"int", "", "1e6,", `{"n":1000000}`},
		{"int", "", "1.23457E+11,", `line 2: n: "1.23457E+11" has lost digits`},
		{"int", "", "9007199254740993e0,", `line 2: n: "9007199254740993e0" has lost digits`},
	} {
		in := Input{Format: "csv", Decimal: c.mark, Fields: job.Mapping[string]{{Key: "n", Value: c.kind}}}
		text := "n" + c.row[len(c.row)-1:] + "other\n" + c.row + "x\n"
		if got := convert(t, in, Output{}, text, "n"); !strings.HasPrefix(got, c.want) {
			t.Errorf("%q with the mark %q gave %s", c.row, c.mark, got)
		}
	}
}

func TestOddlySavedFilesAreReadOrNamed(t *testing.T) {
	const rows = `{"a":"1"}` + "\n" + `{"a":"2"}` + "\n"
	for _, c := range []struct{ format, text, want string }{
		{"csv", "\ufeffa,b\n1,x\n\ufeffa,b\n2,x\n", rows},
		{"csv", "\ufeff\"a\",\"b\"\n1,x\n\ufeff\"a\",\"b\"\n2,x\n", rows},
		{"json", "\ufeff{\"a\":\"1\"}\r\n\n\ufeff{\"a\":\"2\"}", rows},
		{"csv", "a,b\r1,\"x,y\"\r", "in: " + errBareReturn.Error()},
		{"json", "{\"a\":1}\r{\"a\":2}\r", "in: " + errBareReturn.Error()},
		{"lines", "one\rtwo\r", "in: " + errBareReturn.Error()},
		{"json", "{\"a\":\"K\xf6ln\"}\n", "line 1: " + errNotUTF8.Error() + "\n"},
		{"csv", "\xe4,b\n1,2\n", "in: " + errNotUTF8.Error()},
	} {
		if got := convert(t, Input{Format: c.format}, Output{}, c.text, "a"); got != c.want {
			t.Errorf("%q gave %q", c.text, got)
		}
	}
}

func TestWideRecordsMerge(t *testing.T) {
	var base, over []string
	for i := range 3 * fewNames {
		base, over = append(base, fmt.Sprintf(`"f%d":1`, i)), append(over, fmt.Sprintf(`"f%d":2`, i+fewNames))
	}
	object := func(members []string) []byte { return []byte("{" + strings.Join(members, ",") + "}") }
	got, want := new(Merger).Append(nil, object(base), object(over)), object(append(base[:fewNames], over...))
	if string(got) != string(want) {
		t.Errorf("got %s", got)
	}
}

func TestDatesAsPeopleWriteThem(t *testing.T) {
	for _, c := range []struct{ format, text, want string }{
		{"month_first", "1/5/2026", "2026-01-05 00:00:00"},
		{"day_first", "1/5/2026", "2026-05-01 00:00:00"},
		{"day_first", "01-05-26 9:30", "2026-05-01 09:30:00"},
		{"day_first", "03-MAR-25", "2025-03-03 00:00:00"},
		{"month_first", "1/5/26, 9:30:05\u202fpm", "2026-01-05 21:30:05"},
		{"month_first", "01.05.2026 12:30AM", "2026-01-05 00:30:00"},
		{"month_first", "2026-01-05T08:00:00Z", "2026-01-05 08:00:00"},
		{"", "Monday, March 3, 2025 9:19 AM", "2025-03-03 09:19:00"},
		{"", "Mon, 03 Mar 2025 09:19:00 +0100", "2025-03-03 08:19:00"},
		{"month_first", "13.01.2026", "does not fit time.format month_first"},
		{"day_first", "31/2/2026", "does not fit time.format day_first"},
		{"", "1/5/2026", "set time.format to month_first, day_first"},
	} {
		timing, err := NewTiming(&Time{Format: c.format})
		if err != nil {
			t.Fatal(err)
		}
		r := timing.NewReader()
		moment, err := r.Read(tuple.OfString(c.text))
		got := time.UnixMicro(moment).UTC().Format(time.DateTime)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q as %q gave %s", c.text, c.format, got)
		}
	}
}

func TestADateAndItsTimeOfDayMayBeTwoFields(t *testing.T) {
	for format, text := range map[string]string{
		"csv":  "Day;Clock\n27.10.2025 ; 9:05\n28.10.2025;\n",
		"json": strings.Repeat(`{"day":"2025-10-27","clock":"09:05:00"}`+"\n", 9) + `{"day":"2025-10-28"}`,
	} {
		in := Input{Format: format, Time: &Time{Field: "day", Clock: "clock", Format: "day_first"}}
		layout, err := in.Layout("", tuple.Needs{}.With(tuple.EventTime), true)
		if err != nil {
			t.Fatal(err)
		}
		var moments []uint64
		var causes []string
		r := layout.NewReader()
		r.Clock = new(layout.NewClock())
		for r.Start("in", strings.NewReader(text)); err == nil; {
			err = r.Read(4, func(b *tuple.Batch) { moments = append(moments, b.Columns[0].Words...) },
				func(r tuple.Reject) { causes = append(causes, r.Cause) })
		}
		want := uint64(time.Date(2025, 10, 27, 9, 5, 0, 0, time.UTC).UnixMicro())
		if !slices.Equal(slices.Compact(moments), []uint64{want}) || !slices.Equal(causes, []string{"day: the time is missing"}) {
			t.Errorf("%s gave %v and %q", format, moments, causes)
		}
	}
}

func TestAFieldHasOneCurrencyUnlessMoreAreListed(t *testing.T) {
	const text = "n\n$1\n2\n€3\n$4\n5 %\n"
	in := Input{Format: "csv", Fields: job.Mapping[string]{{Key: "n", Value: "int"}}}
	got := convert(t, in, Output{}, text, "n")
	for _, want := range []string{`{"n":1}`, `{"n":2}`, `"€3" is in €, and earlier rows in $`, `{"n":4}`, `add units: ["%"]`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
	if in.Units = []string{"$"}; !strings.Contains(convert(t, in, Output{}, text, "n"), `"€3" is in €`) {
		t.Error("one listed currency lets in another")
	}
	in.Units = []string{"$", "€", "%"}
	if got := strings.Fields(convert(t, in, Output{}, text, "n")); !slices.Equal(got, []string{`{"n":1}`, `{"n":2}`, `{"n":3}`, `{"n":4}`, `{"n":5}`}) {
		t.Errorf("with units, got %s", got)
	}
}

func TestTheClosestSpellingOfANameWins(t *testing.T) {
	header := []string{"Amount (EUR)", "Growth %", "Growth", "#", "Receipt No.", "Receipt (No)", "Nº Situação", "año", "ano", "कुल"}
	for name, want := range map[string][]int{
		"amount_eur": {0}, "growth": {2}, "Growth %": {1}, "#": {3}, "%": nil, "amount": {0}, "Amount (USD)": nil, "receipt_no": {4, 5},
		"no_situacao": {6}, "ano": {8}, "कल": nil,
	} {
		if got := columnsNamed(header, name); !slices.Equal(got, want) {
			t.Errorf("%s names the columns %v, not %v", name, got, want)
		}
	}
}

func TestASmallTableIsReadWholeOrNotAtAll(t *testing.T) {
	path := filepath.Join(t.TempDir(), "links.csv")
	for text, want := range map[string]string{
		"\ufeffLinks\r\nFrom;RTT (ms);Note\r\na;1,5;x\r\n\r\nb;;y\r\n": `3 1.5 "a" 5 null "b" `,
		"from\trtt_ms\na\t2\n":            `2 2 "a" `,
		"from,rtt_ms\na,2\nb,slow\nc,x\n": `links.csv:3: rtt_ms: "slow" is not a number`,
		"from,to\na,b\n":                  `no column "rtt_ms"`,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		rows, err := ReadTable(path, job.Mapping[string]{{Key: "rtt_ms", Value: "float"}, {Key: "from", Value: "string"}})
		got := ""
		for _, row := range rows {
			got += fmt.Sprintf("%d %s %s ", row.Line, AppendJSON(nil, row.Cells[0]), AppendJSON(nil, row.Cells[1]))
		}
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gave %s and %v, not %s", text, got, err, want)
		}
	}
}

func TestATypeDeclaredUnderAnotherSpellingIsRefused(t *testing.T) {
	for header, refused := range map[string]bool{"Shop,Price": true, "price,Price": false} {
		in := Input{Format: "csv", Fields: job.Mapping[string]{{Key: "Price", Value: "decimal"}}}
		layout, err := in.Layout("", tuple.Needs{"price": true}, true)
		if err != nil {
			t.Fatal(err)
		}
		_, err = layout.NewDecoder().readHeader([]byte(header), true)
		if strings.Contains(fmt.Sprint(err), `both "Price" and "price"`) != refused {
			t.Errorf("%s: %v", header, err)
		}
	}
}

func TestADecimalPointLetsCommasGroupUndeclaredNumbers(t *testing.T) {
	in := Input{Format: "csv", Decimal: "."}
	got := convert(t, in, Output{}, "a,b,c\n\"1,200.50\",\"1,2\",555 123 456\n")
	if want := `{"a":"1200.50","b":"1,2","c":"555 123 456"}` + "\n"; got != want {
		t.Errorf("got %s", got)
	}
}
