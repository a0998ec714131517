package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Row is a row of a table, with its line from 1. An empty cell is null.
type Row struct {
	Line  int64
	Cells []tuple.Value
}

// ReadTable reads a small CSV or TSV file whole, as a file source would with these columns as its key fields.
// The cells are in that order. It fails at the first row that the source would reject.
func ReadTable(path string, columns job.Mapping[string]) (rows []Row, err error) {
	needs := tuple.Needs{tuple.Line: true}
	for _, column := range columns {
		needs[column.Key] = true
	}
	layout, err := Input{Format: "csv", Fields: columns}.Layout("", needs, true)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var in io.Reader = bytes.NewReader(text)
	if layout.Transcoded(at(text, 0)) {
		in = layout.Transcode(in)
	}
	emit := func(b *tuple.Batch) {
		for i := range b.Len {
			row := Row{Line: b.Columns[layout.line].Value(i).Int()}
			for _, column := range columns {
				cell := b.Columns[layout.slotOf[column.Key]].Value(i)
				cell.Bytes = bytes.Clone(cell.Bytes)
				row.Cells = append(row.Cells, cell)
			}
			rows = append(rows, row)
		}
	}
	var refusal error
	reject := func(r tuple.Reject) { refusal = fmt.Errorf("%s:%d: %s", path, r.Line, r.Cause) }
	reader := layout.NewReader()
	reader.Start(path, in)
	for err == nil && refusal == nil {
		err = reader.Read(1, emit, reject)
	}
	if errors.Is(err, io.EOF) {
		return rows, nil
	}
	return nil, errors.Join(refusal, err)
}
