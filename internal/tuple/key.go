package tuple

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"
)

// A key that is one piece of text is that text, so the common case copies nothing. Every other key starts with
// keyMark, which UTF-8 never holds, followed by a kind and a content for each field.
const keyMark = 0xFF

// Hash is the hash of an encoded key. It decides which shard stores the key, so it never changes.
func Hash(key []byte) uint64 { return xxh3.Hash(key) }

// ShardOf maps a hash to one of n shards. It uses the high half; tables use the low one.
func ShardOf(hash uint64, n int) int { return int((hash >> 32) * uint64(n) >> 32) }

// Keys holds the encoded key of each row of a batch, and its hash.
type Keys struct {
	Hashes []uint64

	column  *Column
	encoded Column
}

// Key is a row's encoded key, to be read only. It is valid for as long as the batch is.
// Its capacity runs on into the next keys, which lets a table compare a short one as a word.
func (k *Keys) Key(row int) []byte {
	word := k.column.Words[row]
	return k.column.Data[word>>32:][:uint32(word)]
}

// Fill computes the keys that the given columns form. A partial batch brings its own.
func (k *Keys) Fill(b *Batch, columns []int) {
	column := k.Form(b, columns)
	k.Hashes = slices.Grow(k.Hashes[:0], b.Len)[:b.Len]
	hashes, data := k.Hashes, column.Data
	for row, word := range column.Words[:len(hashes)] {
		hashes[row] = Hash(data[word>>32:][:uint32(word)])
	}
}

// Form is Fill without the hashes. It returns the keys as a column, to be read only.
func (k *Keys) Form(b *Batch, columns []int) *Column {
	switch {
	case b.Partial:
		k.column = &b.Columns[0]
	case len(columns) == 1 && allPlainText(&b.Columns[columns[0]]):
		k.column = &b.Columns[columns[0]]
	case len(columns) == 1 && b.Columns[columns[0]].All(Int):
		k.encodeInts(b.Columns[columns[0]].Words)
	default:
		k.encode(b, columns)
	}
	return k.column
}

func isPlainText(c *Column, row int) bool {
	word := c.Words[row]
	return c.Kinds[row] == String && (uint32(word) == 0 || c.Data[word>>32] != keyMark)
}

func allPlainText(c *Column) bool {
	if !c.All(String) {
		return false
	}
	data := c.Data
	for _, word := range c.Words {
		if uint32(word) != 0 && data[word>>32] == keyMark {
			return false
		}
	}
	return true
}

func (k *Keys) encode(b *Batch, columns []int) {
	out := &k.encoded
	out.Reset()
	for row := range b.Len {
		start := len(out.Data)
		if len(columns) == 1 && isPlainText(&b.Columns[columns[0]], row) {
			out.Data = append(out.Data, b.Columns[columns[0]].Bytes(row)...)
		} else {
			out.Data = append(out.Data, keyMark)
			for _, column := range columns {
				if c := &b.Columns[column]; c.Kinds[row] == Float || c.Kinds[row] == Decimal || c.Kinds[row] == Null {
					out.Data = AppendValue(out.Data, Canonical(c.Value(row)))
				} else {
					out.Data = appendStored(out.Data, c.Kinds[row], c.Words[row], c.Data)
				}
			}
		}
		out.AppendWord(String, Span(start, len(out.Data)-start))
	}
	k.column = out
}

// encodeInts is encode for keys that are each one Int.
func (k *Keys) encodeInts(words []uint64) {
	out := &k.encoded
	out.Reset()
	kinds, spans := out.Extend(len(words))
	fill(kinds, String)
	data := out.Data
	for row, word := range words {
		start := len(data)
		data = binary.AppendVarint(append(data, keyMark, byte(Int)), int64(word))
		spans[row] = Span(start, len(data)-start)
	}
	out.Data, k.column = data, out
}

// Canonical gives equal numbers one spelling, so that 2 and 2.0 are one key. So are all nulls.
func Canonical(v Value) Value {
	switch v.Kind {
	case Null:
		return Value{}
	case Float:
		if f := v.Float(); f == math.Trunc(f) && math.Abs(f) < 1<<63 {
			return OfInt(int64(f))
		}
	case Decimal:
		if bytes.IndexByte(v.Bytes, '.') >= 0 {
			v.Bytes = bytes.TrimSuffix(bytes.TrimRight(v.Bytes, "0"), []byte("."))
		}
		if len(v.Bytes) <= 20 && bytes.IndexByte(v.Bytes, '.') < 0 {
			if n, err := strconv.ParseInt(string(v.Bytes), 10, 64); err == nil {
				return OfInt(n)
			}
		}
	}
	return v
}

// storedBlank stands in place of the kind of a stored Blank.
const storedBlank Kind = 0x80

// AppendValue adds v to dst in the form that ReadValue reads.
func AppendValue(dst []byte, v Value) []byte {
	if v.Kind.HasBytes() {
		return appendStored(dst, v.Kind, Span(0, len(v.Bytes)), v.Bytes)
	}
	return appendStored(dst, v.Kind, v.Word, nil)
}

// appendStored is AppendValue for a row as a column holds it. A Value is too large for registers, and slow to pass.
func appendStored(dst []byte, kind Kind, word uint64, data []byte) []byte {
	dst = append(dst, byte(kind))
	switch {
	case kind.HasBytes():
		return append(binary.AppendUvarint(dst, uint64(uint32(word))), data[word>>32:][:uint32(word)]...)
	case kind == Null:
		if word == blankWord {
			dst[len(dst)-1] = byte(storedBlank)
		}
		return dst
	}
	return binary.AppendVarint(dst, int64(word))
}

// ReadValue reads what AppendValue wrote, and returns the bytes after it.
func ReadValue(src []byte) (Value, []byte) {
	kind, src := Kind(src[0]), src[1:]
	switch {
	case kind == storedBlank:
		return Blank(), src
	case kind.HasBytes():
		length, n := binary.Uvarint(src)
		return Value{Kind: kind, Bytes: src[n : n+int(length)]}, src[n+int(length):]
	case kind == Null:
		return Value{}, src
	}
	word, n := binary.Varint(src)
	return Value{Kind: kind, Word: uint64(word)}, src[n:]
}

// Sound reports whether src is nothing but whole values, as ReadValue assumes, and counts them.
func Sound(src []byte) (count int, ok bool) {
	for ; len(src) > 0; count++ {
		kind := Kind(src[0])
		if src = src[1:]; kind == Null || kind == storedBlank {
			continue
		}
		number, n := binary.Uvarint(src)
		if n <= 0 || kind > JSON || kind.HasBytes() && number > uint64(len(src)-n) {
			return count, false
		}
		if src = src[n:]; kind.HasBytes() {
			src = src[number:]
		}
	}
	return count, true
}

// AppendKeyFields adds one row to the columns that an encoded key was formed from.
func AppendKeyFields(columns []Column, key []byte) {
	if len(key) == 0 || key[0] != keyMark {
		columns[0].AppendBytes(String, key)
		return
	}
	key = key[1:]
	for i := range columns {
		key = columns[i].AppendStored(key)
	}
}
