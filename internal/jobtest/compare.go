package jobtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Result is how a test went. It has passed if there is no difference.
type Result struct {
	Name        string       `json:"name"`
	Passed      bool         `json:"passed"`
	Differences []Difference `json:"differences,omitempty"`
}

// Difference is how the rows of one sink, or the rejects, are not as expected.
type Difference struct {
	// Sink is empty for the rejects.
	Sink       string   `json:"sink,omitempty"`
	Expected   int      `json:"expected"`
	Got        int      `json:"got"`
	Missing    []string `json:"missing"`
	Unexpected []string `json:"unexpected"`
	// Misplaced is the first row, from 1, that is out of order, if order is the only difference.
	Misplaced int `json:"misplaced,omitempty"`
}

// sink stands in for a sink of any type, and keeps its rows as JSON.
type sink struct {
	writer *format.RowWriter
	rows   []string
}

func (*sink) Needs() tuple.Needs { return tuple.Needs{tuple.Record: true} }

func (s *sink) Bind(in tuple.Stream, _ connector.Use) (*connector.SinkPlan, error) {
	s.writer = format.NewRowWriter(in.Schema)
	return &connector.SinkPlan{Open: func(connector.SinkEnv) (connector.Sink, error) { return s, nil }}, nil
}

func (s *sink) Encode(dst []byte, b *tuple.Batch) []byte {
	for row := range b.Len {
		s.rows = append(s.rows, string(s.writer.Append(nil, b, row)))
	}
	return dst
}

func (*sink) Write([]byte) error { return nil }
func (*sink) Sync() error        { return nil }
func (*sink) Close() error       { return nil }

// appendJSON spells a value of a test file, keeping the order of its keys. If asText, so are its numbers and bools.
func appendJSON(dst []byte, value any, asText bool) []byte {
	var items []string
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...)
	case job.Mapping[any]:
		for _, entry := range v {
			items = append(items, string(appendJSON(append(appendJSON(nil, entry.Key, false), ':'), entry.Value, asText)))
		}
		return append(dst, "{"+strings.Join(items, ",")+"}"...)
	case []any:
		for _, item := range v {
			items = append(items, string(appendJSON(nil, item, asText)))
		}
		return append(dst, "["+strings.Join(items, ",")+"]"...)
	}
	if _, isText := value.(string); isText || asText {
		return format.AppendJSON(dst, tuple.OfString(fmt.Sprint(value)))
	}
	return fmt.Append(dst, value)
}

// fractionDigits is how many significant digits of a number with a fraction are compared.
const fractionDigits = 12

// canonical spells rows alike if they differ only in the order of fields, in nulls or in how numbers are written.
func canonical(row string, ignore []string) (string, error) {
	decoder := json.NewDecoder(bytes.NewBufferString(row))
	decoder.UseNumber()
	var fields map[string]any
	if err := decoder.Decode(&fields); err != nil {
		return "", err
	}
	for name, value := range fields {
		if value == nil || slices.Contains(ignore, name) {
			delete(fields, name)
		}
	}
	text, err := json.Marshal(withPlainNumbers(fields))
	return string(text), err
}

func withPlainNumbers(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name := range v {
			v[name] = withPlainNumbers(v[name])
		}
	case []any:
		for i := range v {
			v[i] = withPlainNumbers(v[i])
		}
	case json.Number:
		if whole, is := new(big.Int).SetString(v.String(), 10); is {
			return whole
		}
		if f, err := v.Float64(); err == nil {
			f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'g', fractionDigits, 64), 64)
			return f
		}
	}
	return value
}

func (t *Test) compare(sinks map[string]*sink, rejects []engine.Reject) (Result, error) {
	result := Result{Name: t.Name}
	for _, expected := range t.Expect {
		var want []string
		for _, row := range expected.Value {
			want = append(want, string(appendJSON(nil, row, false)))
		}
		got := sinks[expected.Key].rows
		plain := map[string]string{}
		for _, row := range slices.Concat(want, got) {
			var err error
			if plain[row], err = canonical(row, t.Ignore); err != nil {
				return result, err
			}
		}
		same := func(a, b string) bool { return plain[a] == plain[b] }
		d := differ(want, got, same)
		for i := 0; t.Ordered && d.none() && i < len(want); i++ {
			if !same(want[i], got[i]) {
				d.Missing, d.Unexpected, d.Misplaced = want[i:i+1], got[i:i+1], i+1
			}
		}
		if d.Sink = expected.Key; !d.none() {
			result.Differences = append(result.Differences, d)
		}
	}
	var causes []string
	for _, r := range rejects {
		causes = append(causes, fmt.Sprintf("%s: %s: %s", strings.TrimSuffix(r.Vertex+" at "+r.Origin, " at "), r.Cause, r.Raw))
	}
	if d := differ(t.Rejects, causes, func(part, cause string) bool { return strings.Contains(cause, part) }); !d.none() {
		result.Differences = append(result.Differences, d)
	}
	result.Passed = len(result.Differences) == 0
	return result, nil
}

func (d Difference) none() bool { return len(d.Missing)+len(d.Unexpected) == 0 }

// differ pairs each wanted row with the first that matches it, and keeps those that are left over.
func differ(want, got []string, matches func(want, got string) bool) Difference {
	d := Difference{Expected: len(want), Got: len(got), Missing: []string{}, Unexpected: append([]string{}, got...)}
	for _, row := range want {
		if at := slices.IndexFunc(d.Unexpected, func(other string) bool { return matches(row, other) }); at >= 0 {
			d.Unexpected = slices.Delete(d.Unexpected, at, at+1)
		} else {
			d.Missing = append(d.Missing, row)
		}
	}
	return d
}
