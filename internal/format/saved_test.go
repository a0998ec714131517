package format

import (
	"fmt"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/job"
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
		{"decimal", "", `"1,234",`, `line 2: n: "1,234" has a comma; set decimal`},
		{"decimal", "", "12 34,", `line 2: n: "12 34" is not a number`},
		{"int", "", "9007199254740993,", `{"n":9007199254740993}`},
		{"int", "", "2.0,", `{"n":2}`},
		{"int", "", "1e6,", `{"n":1000000}`},
		{"int", "", "1.23457E+11,", `line 2: n: "1.23457E+11" has lost digits`},
		{"int", "", "9007199254740993e0,", `line 2: n: "9007199254740993e0" has lost digits`},
	} {
		in := Input{Format: "csv", Typing: Typing{Decimal: c.mark, Fields: job.Mapping[string]{{Key: "n", Value: c.kind}}}}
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
	got, want := AppendMerged(nil, object(base), object(over)), object(append(base[:fewNames], over...))
	if string(got) != string(want) {
		t.Errorf("got %s", got)
	}
}
