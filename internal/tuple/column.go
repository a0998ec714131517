package tuple

import (
	"bytes"
	"slices"
	"unsafe"
)

// Column is one field of a batch. Each row carries its own kind, so that a JSON field may be a number in one row
// and null or text in the next with no second representation.
type Column struct {
	Kinds []Kind
	// Words holds each row's Value.Word or, for kinds with bytes, its Span in Data.
	Words []uint64
	Data  []byte

	borrowed bool
}

// Span packs a range of Column.Data into a word.
func Span(offset, length int) uint64 { return uint64(offset)<<32 | uint64(length) }

// Len is the number of rows.
func (c *Column) Len() int { return len(c.Kinds) }

// Bytes is the content of a row whose kind has bytes.
func (c *Column) Bytes(row int) []byte {
	word := c.Words[row]
	end := word>>32 + uint64(uint32(word))
	return c.Data[word>>32 : end : end]
}

// Value returns a row. Its bytes stay the column's.
func (c *Column) Value(row int) Value {
	kind := c.Kinds[row]
	if kind.HasBytes() {
		return Value{Kind: kind, Bytes: c.Bytes(row)}
	}
	return Value{Kind: kind, Word: c.Words[row]}
}

// Present is Value.Present for a row.
func (c *Column) Present(row int) bool { return c.Kinds[row] != Null || c.Words[row] == blankWord }

// AnyPresent reports whether any row has the field.
func (c *Column) AnyPresent() bool {
	for row := range c.Kinds {
		if c.Present(row) {
			return true
		}
	}
	return false
}

// Reset empties the column and keeps its own memory.
func (c *Column) Reset() {
	c.Kinds, c.Words, c.Data = c.Kinds[:0], c.Words[:0], c.Data[:0]
	if c.borrowed {
		c.Data, c.borrowed = nil, false
	}
}

// Borrow empties the column and lets its rows point into data, which it never writes to.
// Appending bytes afterwards is safe, but copies all of data first.
func (c *Column) Borrow(data []byte) {
	c.Kinds, c.Words, c.Data, c.borrowed = c.Kinds[:0], c.Words[:0], slices.Clip(data), true
}

// AppendWord adds a row from its raw word: a number, or a Span of Data.
func (c *Column) AppendWord(kind Kind, word uint64) {
	c.Kinds = append(c.Kinds, kind)
	c.Words = append(c.Words, word)
}

// AppendBytes adds a row with a copy of content.
func (c *Column) AppendBytes(kind Kind, content []byte) {
	c.AppendWord(kind, Span(len(c.Data), len(content)))
	c.Data = append(c.Data, content...)
}

// Append adds a row with a copy of v.
func (c *Column) Append(v Value) {
	if v.Kind.HasBytes() {
		c.AppendBytes(v.Kind, v.Bytes)
	} else {
		c.AppendWord(v.Kind, v.Word)
	}
}

// AppendWords adds rows of one kind from their raw words.
func (c *Column) AppendWords(kind Kind, words []uint64) {
	kinds, added := c.Extend(len(words))
	fill(kinds, kind)
	copy(added, words)
}

// AppendSpans adds rows from their kinds and raw words, with copies of the spans of data that those name.
func (c *Column) AppendSpans(kinds []Kind, words []uint64, data []byte) {
	c.Kinds, c.Words = append(c.Kinds, kinds...), append(c.Words, words...)
	if !HasKind(kinds, String) && !HasKind(kinds, Decimal) && !HasKind(kinds, JSON) {
		return
	}
	added, own := c.Words[len(c.Words)-len(kinds):], c.Data
	for row, kind := range kinds {
		if span := added[row]; kind.HasBytes() {
			added[row], own = Span(len(own), int(uint32(span))), appendSpan(own, data, span)
		}
	}
	c.Data = own
}

// HasKind is a quick slices.Contains.
func HasKind(kinds []Kind, kind Kind) bool { return bytes.IndexByte(bytesOf(kinds), byte(kind)) >= 0 }

// All reports whether every row is of one kind.
func (c *Column) All(kind Kind) bool {
	return bytes.Count(bytesOf(c.Kinds), []byte{byte(kind)}) == len(c.Kinds)
}

// bytesOf lets package bytes, which takes many at a step, search and compare kinds and words.
func bytesOf[T Kind | uint64](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(T(0))))
}

// Repeat adds n rows that share one copy of v.
func (c *Column) Repeat(v Value, n int) {
	word := v.Word
	if v.Kind.HasBytes() {
		word = Span(len(c.Data), len(v.Bytes))
		c.Data = append(c.Data, v.Bytes...)
	}
	kinds, words := c.Extend(n)
	fill(kinds, v.Kind)
	fill(words, word)
}

// fill copies ever longer runs, which is several times quicker than a loop.
func fill[T any](s []T, v T) {
	if len(s) == 0 {
		return
	}
	s[0] = v
	for n := 1; n < len(s); n *= 2 {
		copy(s[n:], s[:n])
	}
}

// Uniform reports whether the rows of a range that is not empty all have one kind and one word.
func (c *Column) Uniform(from, to int) bool {
	return bytes.Equal(bytesOf(c.Words[from+1:to]), bytesOf(c.Words[from:to-1])) &&
		bytes.Equal(bytesOf(c.Kinds[from+1:to]), bytesOf(c.Kinds[from:to-1]))
}

// Extend adds n rows and returns them for the caller to fill.
func (c *Column) Extend(n int) ([]Kind, []uint64) {
	at := len(c.Kinds)
	c.Kinds = slices.Grow(c.Kinds, n)[:at+n]
	c.Words = slices.Grow(c.Words, n)[:at+n]
	return c.Kinds[at:], c.Words[at:]
}

// Truncate keeps the first n rows.
func (c *Column) Truncate(n int) { c.Kinds, c.Words = c.Kinds[:n], c.Words[:n] }

// Select makes c the given rows of from, borrowing their bytes.
func (c *Column) Select(from *Column, rows []int32) {
	c.Borrow(from.Data)
	kinds, words := c.Extend(len(rows))
	kinds, words = kinds[:len(rows)], words[:len(rows)]
	fromKinds, fromWords := from.Kinds, from.Words[:len(from.Kinds)]
	for i, row := range rows {
		kinds[i], words[i] = fromKinds[row], fromWords[row]
	}
}
