package tuple

import "encoding/binary"

// Store is AppendValue for one row, without making a Value of it.
func (c *Column) Store(dst []byte, row int) []byte {
	return appendStored(dst, c.Kinds[row], c.Words[row], c.Data)
}

// AppendStored adds the row that ReadValue would read, without making a Value of it, and returns the bytes after it.
func (c *Column) AppendStored(src []byte) []byte {
	kind, src := Kind(src[0]), src[1:]
	switch {
	case kind == storedBlank:
		c.AppendWord(Null, blankWord)
		return src
	case kind.HasBytes():
		length, n := binary.Uvarint(src)
		c.AppendWord(kind, Span(len(c.Data), int(length)))
		c.Data = appendSpan(c.Data, src, Span(n, int(length)))
		return src[n+int(length):]
	case kind == Null:
		c.AppendWord(Null, 0)
		return src
	}
	word, n := binary.Varint(src)
	c.AppendWord(kind, uint64(word))
	return src[n:]
}
