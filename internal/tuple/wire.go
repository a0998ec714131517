package tuple

import (
	"encoding/binary"
	"errors"
	"slices"
)

// AppendRows adds copies of rows of from, and returns how many bytes they take. Neighbours that share their bytes,
// as the rows of one file share its name, go on sharing them.
func (c *Column) AppendRows(from *Column, rows []int32) int {
	kinds, words := c.Extend(len(rows))
	data := c.Data
	last, copied := ^uint64(0), uint64(0)
	for i, row := range rows {
		kind, word := from.Kinds[row], from.Words[row]
		if kind.HasBytes() {
			if word != last {
				last, copied = word, Span(len(data), int(uint32(word)))
				data = appendSpan(data, from.Data, word)
			}
			word = copied
		}
		kinds[i], words[i] = kind, word
	}
	size := len(data) - len(c.Data) + 9*len(rows)
	c.Data = data
	return size
}

// appendSpan copies short text as one fixed block where both sides have room, which is cheaper than a call.
func appendSpan(dst, src []byte, span uint64) []byte {
	const block = 16
	at, n := int(span>>32), int(uint32(span))
	if n <= block && at+block <= len(src) && len(dst)+block <= cap(dst) {
		*(*[block]byte)(dst[len(dst) : len(dst)+block]) = *(*[block]byte)(src[at : at+block])
		return dst[:len(dst)+n]
	}
	return append(dst, src[at:at+n]...)
}

// mixedKinds stands in place of the kind that all rows of a column have, if a kind for each row follows.
const mixedKinds = 0xFF

// mostRows bounds what a damaged batch can make its reader allocate.
const mostRows = 1 << 24

// Encode appends rows of the batch, column by column. A word is its difference from the word before, and bytes are
// their length plus one and themselves, or 0 to repeat the bytes before.
func (b *Batch) Encode(dst []byte, rows []int32) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(rows))), uint64(len(b.Columns)))
	dst = append(dst, byte(OfBool(b.Partial).Word))
	for i := range b.Columns {
		dst = b.Columns[i].encode(dst, rows)
	}
	return dst
}

func (c *Column) encode(dst []byte, rows []int32) []byte {
	if len(rows) == 0 || slices.ContainsFunc(rows, func(row int32) bool { return c.Kinds[row] != c.Kinds[rows[0]] }) {
		dst = append(dst, mixedKinds)
		for _, row := range rows {
			dst = append(dst, byte(c.Kinds[row]))
		}
	} else {
		dst = append(dst, byte(c.Kinds[rows[0]]))
	}
	lastWord, lastSpan := uint64(0), ^uint64(0)
	for _, row := range rows {
		switch word := c.Words[row]; {
		case !c.Kinds[row].HasBytes():
			dst, lastWord = binary.AppendVarint(dst, int64(word-lastWord)), word
		case word == lastSpan:
			dst = append(dst, 0)
		default:
			dst, lastSpan = appendSpan(binary.AppendUvarint(dst, uint64(uint32(word))+1), c.Data, word), word
		}
	}
	return dst
}

// ErrBadBatch is Decode's answer to anything that Encode did not write.
var ErrBadBatch = errors.New("an encoded batch is damaged")

// Decode makes b the batch that Encode wrote. Its columns borrow src.
func (b *Batch) Decode(src []byte) error {
	rows, n := binary.Uvarint(src)
	columns, m := binary.Uvarint(src[max(n, 0):])
	at := n + m + 1
	if n <= 0 || m <= 0 || at > len(src) || rows > mostRows || columns > uint64(len(src))/(rows+1) {
		return ErrBadBatch
	}
	b.Resize(int(columns))
	b.Len, b.Partial = int(rows), src[at-1] != 0
	for i := range b.Columns {
		if at = b.Columns[i].decode(src, at, b.Len); at < 0 {
			return ErrBadBatch
		}
	}
	return nil
}

// decode returns where the column ends, or -1.
func (c *Column) decode(src []byte, at, rows int) int {
	if at+rows >= len(src) {
		return -1
	}
	c.Borrow(src)
	kinds, words := c.Extend(rows)
	shared := Kind(src[at])
	at++
	for i := range kinds {
		if kinds[i] = shared; shared == mixedKinds {
			kinds[i] = Kind(src[at])
			at++
		}
	}
	lastWord, lastSpan := uint64(0), uint64(0)
	for i, kind := range kinds {
		if at >= len(src) || kind > JSON {
			return -1
		}
		number, n := uint64(src[at]), 1
		if number >= 0x80 {
			if number, n = binary.Uvarint(src[at:]); n <= 0 {
				return -1
			}
		}
		at += n
		switch {
		case !kind.HasBytes():
			lastWord += number>>1 ^ -(number & 1)
			words[i] = lastWord
			continue
		case number > uint64(len(src)-at)+1:
			return -1
		case number > 0:
			lastSpan = Span(at, int(number-1))
			at += int(number - 1)
		}
		words[i] = lastSpan
	}
	return at
}
