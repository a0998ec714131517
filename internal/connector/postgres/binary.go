package postgres

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// Parsing text takes a fifth of the server's time in a large insert. So those go in the binary format of COPY, as far
// as their values leave no doubt about what the server would make of them, and are converted while it works.
const leastBinary = 64 << 10

// converter appends a cell in its column's binary form, or reports false to leave it to the server.
type converter func(dst, cell []byte) ([]byte, bool)

var converters = map[string]converter{
	"bigint":                   wholeNumber(64),
	"integer":                  wholeNumber(32),
	"smallint":                 wholeNumber(16),
	"double precision":         floatNumber,
	"timestamp with time zone": moment,
	"text":                     plainText,
	"character varying":        plainText,
	"boolean": func(dst, cell []byte) ([]byte, bool) {
		if string(cell) == "true" {
			return append(dst, 1), true
		}
		return append(dst, 0), string(cell) == "false"
	},
}

func wholeNumber(bits int) converter {
	return func(dst, cell []byte) ([]byte, bool) {
		n, err := strconv.ParseInt(string(cell), 10, bits)
		return binary.BigEndian.AppendUint64(dst, uint64(n)<<(64-bits))[:len(dst)+bits/8], err == nil
	}
}

// floatNumber takes digits and a point. Go and the server differ on some other spellings, and on underflow.
func floatNumber(dst, cell []byte) ([]byte, bool) {
	f, err := strconv.ParseFloat(string(cell), 64)
	plain := len(cell) < 32 && !slices.ContainsFunc(cell, func(c byte) bool { return c > '9' })
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f)), err == nil && plain
}

// The server counts microseconds from the year 2000.
const serverEpoch = 946_684_800_000_000

// moment takes what a tuple's time is written as: UTC, to the microsecond at most.
func moment(dst, cell []byte) ([]byte, bool) {
	var t time.Time
	plain := t.UnmarshalText(cell) == nil && cell[0] != '0' && cell[len(cell)-1] == 'Z' &&
		len(cell) <= len("2006-01-02T15:04:05.000000Z") && bytes.IndexByte(cell, ',') < 0
	return binary.BigEndian.AppendUint64(dst, uint64(t.UnixMicro()-serverEpoch)), plain
}

func plainText(dst, cell []byte) ([]byte, bool) {
	return append(dst, cell...), bytes.IndexByte(cell, '\\') < 0
}

// binaryRows reads as a binary COPY. It ends before the first row that it cannot convert, which rest then starts with.
type binaryRows struct {
	converters []converter
	rest       []byte
	buffer     []byte
	unread     []byte
	ended      bool
}

// newBinaryRows returns nil if a run is better sent as text.
func newBinaryRows(t *table, r run) *binaryRows {
	positions, err := t.positions(r)
	if err != nil || r.Keys > 0 || len(r.rows) < leastBinary {
		return nil
	}
	// The signature, no flags and no extension.
	b := &binaryRows{rest: r.rows, unread: []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")}
	for _, at := range positions {
		convert := converters[typeLength.ReplaceAllString(t.types[at], "")]
		if b.converters = append(b.converters, convert); convert == nil {
			return nil
		}
	}
	return b
}

// The server applies a length or a precision to binary values too.
var typeLength = regexp.MustCompile(`\(\d+\)`)

func (b *binaryRows) Read(p []byte) (int, error) {
	if len(b.unread) == 0 {
		if b.ended {
			return 0, io.EOF
		}
		for b.buffer = b.buffer[:0]; !b.ended && len(b.buffer) < len(p)/2+1; {
			if b.ended = !b.convertRow(); b.ended {
				b.buffer = append(b.buffer, 0xff, 0xff)
			}
		}
		b.unread = b.buffer
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *binaryRows) convertRow() bool {
	row, rest, converted := bytes.Cut(b.rest, []byte("\n"))
	dst := binary.BigEndian.AppendUint16(b.buffer, uint16(len(b.converters)))
	for _, convert := range b.converters {
		var cell []byte
		cell, row, _ = bytes.Cut(row, []byte("\t"))
		// A length of -1 is a null.
		if dst = binary.BigEndian.AppendUint32(dst, math.MaxUint32); converted && string(cell) != null {
			start := len(dst)
			dst, converted = convert(dst, cell)
			binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
		}
	}
	if converted {
		b.buffer, b.rest = dst, rest
	}
	return converted
}
