package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/tinylib/msgp/msgp"
)

const (
	// chunkRows are in one file. A large input is many links to it, which take no time to write and little page cache.
	chunkRows = 100_000
	// wideFields is how many more fields a wide tuple has. Half are numbers, and half are this text.
	wideFields = 20
	wideText   = "lorem-ipsum-dolor"
)

func (s costShape) fields() []string {
	fields := []string{"seq", "key", "amount"}
	for i := 0; s.wide && i < wideFields; i++ {
		fields = append(fields, fmt.Sprint("f", i))
	}
	return fields
}

// set has a map give each tuple its fields.
func (s costShape) set() string {
	set := fmt.Sprintf("key: %q, amount: seq %% 997", s.key)
	for i := 0; s.wide && i < wideFields; i += 2 {
		set += fmt.Sprintf(`, f%d: seq + %[1]d, f%d: '"%s"'`, i, i+1, wideText)
	}
	return set
}

// values are those that set gives, with few and uniform keys.
func (s costShape) values(seq int64) []any {
	values := []any{seq, seq * 7919 % 1000, seq % 997}
	for i := int64(0); s.wide && i < wideFields; i += 2 {
		values = append(values, seq+i, wideText)
	}
	return values
}

// costFile is rows of a shape in a format. Its kind is also its extension.
func costFile(cache, kind string, shape costShape, rows int64) (string, error) {
	return cachedInput(cache, fmt.Sprintf("cost-%d-%d.%s", len(shape.fields()), rows, kind), func(w *bufio.Writer) {
		// Every error is w's, and its Flush reports it.
		format, compression, _ := strings.Cut(kind, ".")
		var out io.Writer = w
		switch compression {
		case "gz":
			out = gzip.NewWriter(w)
		case "zst":
			out, _ = zstd.NewWriter(w)
		}
		fields := shape.fields()
		if separator, tabular := separators[format]; tabular {
			fmt.Fprintln(out, strings.Join(fields, separator))
		}
		for seq := range rows {
			_, _ = out.Write(encodeRow(format, fields, shape.values(seq)))
		}
		if compressor, ok := out.(io.Closer); ok {
			_ = compressor.Close()
		}
	})
}

var separators = map[string]string{"csv": ",", "tsv": "\t"}

func encodeRow(format string, fields []string, values []any) []byte {
	join := func(cell, separator string) string {
		cells := make([]string, len(fields))
		for i, field := range fields {
			cells[i] = fmt.Sprintf(cell, field, values[i])
		}
		return strings.Join(cells, separator)
	}
	switch format {
	case "csv", "tsv":
		return []byte(join("%[2]v", separators[format]) + "\n")
	case "logfmt":
		return []byte(join("%s=%v", " ") + "\n")
	case "combined":
		return fmt.Appendf(nil, `192.0.2.%d - - [14/Nov/2023:22:13:%02d +0000] "GET /items/%d HTTP/1.1" 200 %d "-" "curl/8.5"`+"\n",
			values[0].(int64)%250, values[0].(int64)/2000%60, values[1], values[2])
	case "msgpack":
		row := msgp.AppendMapHeader(nil, uint32(len(fields)))
		for i, field := range fields {
			row, _ = msgp.AppendIntf(msgp.AppendString(row, field), values[i]) // it knows integers and text
		}
		return row
	}
	return []byte("{" + join("%q:%#v", ",") + `,"tags":["a","b"]}` + "\n")
}

// linkedFiles gives a glob that matches count rows, which must be one file's worth or a multiple of chunkRows.
func (r costRun) linkedFiles(dir string, count int64) (glob string, err error) {
	rows := min(count, chunkRows)
	file, err := costFile(r.cache, r.file, r.shape, rows)
	if err != nil {
		return "", err
	}
	r.pinned.Add(file)
	if dir, err = os.MkdirTemp(dir, "input-"); err != nil {
		return "", err
	}
	for i := range count / rows {
		if err := os.Link(file, filepath.Join(dir, fmt.Sprintf("%05d.%s", i, r.file))); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "*."+r.file), nil
}
