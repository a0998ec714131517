package format

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Input holds the keys of a source that reads bytes.
type Input struct {
	Format string `key:"format" doc:"lines, json, csv, tsv or msgpack; if absent, what the file's extension says, or lines."`
	Typing
	Delimiter  string `key:"delimiter" doc:"What separates CSV cells; if absent, the header's comma, semicolon or tab."`
	HeaderLine int    `key:"header_line" doc:"The line of the CSV header, from 1; if absent, titles above it are skipped."`
	Encoding   string `key:"encoding" doc:"The text's encoding, such as windows-1252; if absent, UTF-8 or marked UTF-16."`
}

const recordFormats = "lines, json, csv, tsv or msgpack"

var formatOfExtension = map[string]string{
	".json": "json", ".jsonl": "json", ".ndjson": "json", ".csv": "csv", ".tsv": "tsv", ".msgpack": "msgpack",
}

// NamedBy is the format that a path's extension stands for, if there is one.
func NamedBy(path string) string {
	return formatOfExtension[filepath.Ext(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(path), ".gz"), ".zst"))]
}

// Layout binds the keys. The path, if there is one, only supplies the default format.
func (in Input) Layout(path string, needs tuple.Needs, finite bool) (*Layout, error) {
	l := &Layout{format: cmp.Or(in.Format, NamedBy(path), "lines"), input: in}
	l.Out.Finite = finite
	switch l.format {
	case "lines":
		l.Out.Fields = []string{"line"}
	case "json", "csv", "tsv", "msgpack":
	default:
		return nil, unknownFormat(in.Format, recordFormats)
	}
	switch {
	case !l.tabular() && in.Delimiter != "":
		return nil, &job.KeyError{Key: "delimiter", Cause: "only csv and tsv have one", Fix: "set format: csv"}
	case !l.tabular() && in.HeaderLine != 0:
		return nil, &job.KeyError{Key: "header_line", Cause: "only csv and tsv have one", Fix: "set format: csv"}
	case len(in.Delimiter) > 1 || strings.ContainsAny(in.Delimiter, "\"\r\n"):
		return nil, &job.KeyError{Key: "delimiter", Cause: "it must be one ASCII character, and no quote or line end",
			Fix: `for a tab, write "\t" in double quotes`}
	case in.HeaderLine < 0:
		return nil, &job.KeyError{Key: "header_line", Cause: "lines count from 1"}
	case in.Encoding != "" && l.format == "msgpack":
		return nil, &job.KeyError{Key: "encoding", Cause: "msgpack is not text", Fix: "remove the key"}
	}
	if _, err := htmlindex.Get(cmp.Or(in.Encoding, "utf-8")); err != nil {
		return nil, &job.KeyError{Key: "encoding", Cause: fmt.Sprintf("there is no encoding %q", in.Encoding),
			Fix: "write a name such as windows-1252, utf-16le or shift_jis"}
	}
	return l, l.bind(needs)
}

// Format is the format's name, with the default filled in.
func (l *Layout) Format() string { return l.format }

func (l *Layout) tabular() bool { return l.format == "csv" || l.format == "tsv" }

// Transcoded reports whether input that starts with the given byte must pass through Transcode.
// UTF-16's byte order marks start with bytes that UTF-8 never holds.
func (l *Layout) Transcoded(first byte) bool {
	return l.format != "msgpack" && (l.input.Encoding != "" || first >= 0xFE)
}

// Transcode turns the input into UTF-8.
func (l *Layout) Transcode(r io.Reader) io.Reader {
	encoding, _ := htmlindex.Get(cmp.Or(l.input.Encoding, "utf-8"))
	return transform.NewReader(r, unicode.BOMOverride(encoding.NewDecoder()))
}
