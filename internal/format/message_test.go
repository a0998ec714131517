package format

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestAMessageIsOneRecord(t *testing.T) {
	for _, test := range []struct {
		keys           MessageInput
		field          string
		messages, want []string
	}{
		{MessageInput{}, "a", []string{"{\"a\":0}\r\n", "", "{\"a\":2}\n{\"a\":3}", "{\n\"a\": 3}", strings.Repeat(" ", MaxRecord+1)},
			[]string{"reject 2", "reject 4", "0 at t:0 0", "3 at t 3"}},
		{MessageInput{Format: "lines"}, "line", []string{"x\n", "", "y\nz"}, []string{"x at t:0 0", " at t 1", "y\nz at t 2"}},
		{MessageInput{Format: "csv", Columns: []string{"b", "a"}}, "a", []string{"1", "1,\"x\ny\"\n", "", "1,2\n3,4"},
			[]string{"reject 0", "reject 3", "x\ny at t 1"}},
		{MessageInput{Format: "tsv", Columns: []string{"b", "a"}}, "a", []string{"1,2\t3"}, []string{"3 at t:0 0"}},
		{MessageInput{Format: "msgpack"}, "a", []string{"", "\x81\xa1a\x0a", "\x81\xa1a", "\x81\xa1a\x01\x01"},
			[]string{"reject 2", "reject 3", "10 at t 1"}},
	} {
		layout, err := test.keys.Layout(tuple.Needs{}.With(test.field, tuple.Origin, tuple.Line))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		r := layout.NewReader(func(b *tuple.Batch) {
			for row := range b.Len {
				text := func(column int) []byte { return tuple.AppendText(nil, b.Columns[column].Value(row)) }
				got = append(got, fmt.Sprintf("%s at %s %s", text(0), text(1), text(2)))
			}
		}, func(r tuple.Reject) { got = append(got, fmt.Sprint("reject ", r.Line)) })
		for i, message := range test.messages {
			r.Add("t", int64(i), []byte(message))
		}
		if r.Emit("t", new(layout.NewClock())); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", layout.Format(), got, test.want)
		}
	}
}

func TestTabularMessagesNeedTheirColumns(t *testing.T) {
	for want, columns := range map[string][]string{"no header": nil, "fare": {"fair", "zone"}} {
		_, err := MessageInput{Format: "csv", Columns: columns}.Layout(tuple.Needs{"fare": true})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with the columns %q: %v", columns, err)
		}
	}
}
