package format

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

var (
	fuzzFormats = []string{"json", "csv", "tsv", "msgpack", "lines"}
	fuzzTypes   = []string{"", "int", "float", "decimal", "bool", "string", "time"}
)

// fuzzLayout picks a format, a type for the field a, and a decimal mark.
func fuzzLayout(t *testing.T, choice uint8) *Layout {
	in := Input{Format: fuzzFormats[choice%5], Decimal: []string{"", ",", "."}[choice/35%3]}
	if kind := fuzzTypes[choice/5%7]; kind != "" && in.Format != "lines" {
		in.Fields, in.Missing = job.Mapping[string]{{Key: "a", Value: kind}}, []string{"-"}
	}
	layout, err := in.Layout("", tuple.Needs{}.With(tuple.Record, tuple.Origin, tuple.Line), true)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func readAll(layout *Layout, in io.Reader, out Output) (output []byte, rejects []tuple.Reject) {
	encoder, r := out.NewEncoder(layout.Out.Schema, func(tuple.Reject) {}), layout.NewReader()
	r.Start("in", in)
	emit, reject := func(b *tuple.Batch) { output = encoder.Encode(output, b) }, func(r tuple.Reject) { rejects = append(rejects, r) }
	for err := error(nil); err == nil; {
		err = r.Read(3, emit, reject)
	}
	return output, rejects
}

// Whatever is read can be written in every format, and the JSON is valid.
func FuzzRecords(f *testing.F) {
	for i, text := range []string{
		benchLine + "\n{\"a\":[1,{\"b\":\"\\u00e9\"}]}\r\n{\"a\":\"1,5\"}", "\ufeffTitle\n\nA;b\n\"1,5\";\"x\n\"\"y\"\n\u22121\u00a0234;-\n",
		"a\tb\n2019-03-23 20:21\t=1\n", "\x82\xa1a\xcb\x3f\xf8\x00\x00\x00\x00\x00\x00\xa1b\x92\xc0\x81\xa1c\xd6\xff\x00\x00\x00\x01", "a\r\n\nb",
	} {
		for kind := range fuzzTypes {
			f.Add(uint8(i+5*kind), []byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, choice uint8, text []byte) {
		layout := fuzzLayout(t, choice)
		output, rejects := readAll(layout, bytes.NewReader(text), Output{})
		for line := range bytes.Lines(output) {
			if !json.Valid(line) || !utf8.Valid(line) {
				t.Fatalf("wrote %q", line)
			}
		}
		// A table's header is chosen from the rows that have arrived.
		if slowly, _ := readAll(layout, iotest.OneByteReader(bytes.NewReader(text)), Output{}); !layout.tabular() &&
			!bytes.Equal(slowly, output) {
			t.Fatalf("read whole it gave %q, and slowly %q", output, slowly)
		}
		readAll(layout, bytes.NewReader(text), Output{Format: fuzzFormats[1+choice%4]})
		for _, reject := range rejects {
			if again := layout.NewRedecoder(); again.Check(reject.Replay) == nil {
				again.Add(reject.Raw, reject.Replay, 0)
			}
		}
	})
}

func FuzzJSONAgreesWithTheLibrary(f *testing.F) {
	f.Add([]byte(benchLine), []byte(`{"ts":1, "a" : "x\ud83d\ude00\n","a":null}`))
	f.Add([]byte(`{"\u0061":"b"}`), []byte(`{"\u0061":[-0.5e+3,{},false]}`))
	f.Fuzz(func(t *testing.T, before, line []byte) {
		d := jsonDecoder("a")
		_ = d.Decode(before)
		d.Batch.Reset()
		var want map[string]json.RawMessage
		valid := json.Unmarshal(bytes.TrimPrefix(line, byteOrderMark), &want) == nil && want != nil && utf8.Valid(line)
		if err := d.Decode(line); err == nil && !valid || err != nil && valid && len(line) < maxDepth && line[0] == '{' {
			t.Fatalf("got %v, and the library says valid is %t", err, valid)
		} else if err != nil {
			return
		}
		var text string
		got := d.Batch.Columns[0].Value(0)
		if got.Present() != (want["a"] != nil) || json.Unmarshal(want["a"], &text) == nil && string(got.Bytes) != text {
			t.Fatalf("a is %v, want %s", got, want["a"])
		}
	})
}

// What the CSV writer writes, the library reads back, and no cell of it is a formula.
func FuzzCellsReadBack(f *testing.F) {
	for _, text := range []string{"=1+1", " \t@a", "-5", "a\"b,\n", "", "\r+x"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		row := append(new(Encoder).appendCell(nil, tuple.OfString(text)), "end\n"...)
		cells, err := csv.NewReader(bytes.NewReader(row)).Read()
		want := strings.ReplaceAll(text, "\r\n", "\n")
		if err != nil || len(cells) != 2 || cells[0] != want && cells[0] != "'"+want {
			t.Fatalf("%q reads back as %q, %v", row, cells, err)
		}
		_, number := tuple.ParseNumber([]byte(text))
		if strings.IndexAny(strings.TrimLeft(cells[0], " \t\r\n"), "=+-@") == 0 && !number {
			t.Fatalf("%q is a formula", cells[0])
		}
		own := table{delimiter: ','}
		if _, ok := own.split(row, true); !ok || strings.TrimPrefix(string(own.cells[0].unquoted(new([]byte))), "'") !=
			strings.TrimPrefix(text, "'") {
			t.Fatalf("%q is split into %v", row, own.cells)
		}
	})
}

func FuzzLogLines(f *testing.F) {
	f.Add([]byte(`1.2.3.4 - - [17/May/2015:10:05:03 +0000] "GET /a\" HTTP/1.1" 200 - "-" "curl"`))
	f.Add([]byte(`at=info msg="a \"b\"\u00e9" bare empty=`))
	var layouts []*Layout
	for name, pattern := range map[string]*regexp.Regexp{"combined": nil, "logfmt": nil, "": regexp.MustCompile(`(?P<a>\w+)?=(?P<b>.*)`)} {
		layout, err := NewParser(name, pattern, Typing{}, tuple.Needs{tuple.Record: true})
		if err != nil {
			f.Fatal(err)
		}
		layouts = append(layouts, layout)
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		for _, layout := range layouts {
			if d := layout.NewDecoder(); d.Decode(line) == nil {
				if row := NewRowWriter(layout.Out.Schema).Append(nil, &d.Batch, 0); !json.Valid(row) {
					t.Fatalf("%s gave %q", layout.format, row)
				}
			}
		}
	})
}

func FuzzTimes(f *testing.F) {
	for _, seed := range [][2]string{
		{"", "2019-03-23T15:21:00.000-05:00"}, {"", "23/Mar/2019:20:21:00 +0000"}, {"", "Mar 23, 2019 9:21 PM"},
		{"unix", "1553372460.5"}, {"unix_us", "-1e18"}, {"%d/%m/%Y %H:%M", "31/02/2019 10:00"}, {"%Y%j %z", "2019001 +0100"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		timing, err := NewTiming(&Time{Format: pattern})
		if err != nil {
			return
		}
		r := timing.NewReader()
		got, err := r.Read(tuple.OfString(text))
		if again, errAgain := r.Read(tuple.OfString(text)); again != got || (err == nil) != (errAgain == nil) {
			t.Fatalf("first %d, %v, and then %d, %v", got, err, again, errAgain)
		}
		if want, invalid := time.Parse(time.RFC3339Nano, text); pattern == "" && invalid == nil && err == nil &&
			got != want.UnixMicro() {
			t.Fatalf("got %v, want %v", time.UnixMicro(got), want)
		}
	})
}

func FuzzReplayData(f *testing.F) {
	schema, b := tuple.Schema{{Name: "a", Kind: tuple.Int}, {Name: tuple.Record, Kind: tuple.JSON}}, tuple.NewBatch(2)
	b.Columns[0].Append(tuple.OfString("1"))
	b.Columns[1].AppendBytes(tuple.JSON, []byte(`{"a":1,"b":"x"}`))
	f.Add(uint8(0), []byte(nil), keepRow(schema, b, 0))
	d := jsonDecoder()
	d.table = table{header: []byte("a;b"), delimiter: ';'}
	kept := d.RejectOf([]byte("1;2"), "in", 2, fmt.Errorf("refused"))
	f.Add(uint8(6), kept.Raw, kept.Replay)
	f.Add(uint8(6), kept.Raw, kept.Replay[:4])
	in := tuple.Stream{Schema: slices.Concat(schema, tuple.Schema{{Name: "b"}}), Open: true}
	f.Fuzz(func(t *testing.T, choice uint8, raw, replay []byte) {
		if r := fuzzLayout(t, choice).NewRedecoder(); r.Check(replay) == nil {
			if _, ok := r.Add(raw, replay, 0); ok && r.Batch.Len != 1 {
				t.Fatalf("it made %d rows", r.Batch.Len)
			}
		}
		if row, err := NewRebuilder(in).Row(replay, 0); err == nil && row[0].Kind != tuple.Int && row[0].Kind != tuple.Null {
			t.Fatalf("a is of type %s", row[0].Kind)
		}
	})
}
