package format

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// The scanner validates as it goes. Each function takes a position and returns the one after what it read or,
// if the text is broken, the complement (^) of where it broke. The libraries that were measured either skip
// unused values unchecked or take twice as long.

// maxDepth bounds the nesting of JSON and MessagePack values.
const maxDepth = 1000

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

func skipSpace(s []byte, i int) int {
	for uint(i) < uint(len(s)) && s[i] <= ' ' && (s[i] == ' ' || s[i] == '\t' || s[i] == '\r' || s[i] == '\n') {
		i++
	}
	return i
}

// at is the byte at a position, or 0 past either end.
func at(s []byte, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

// wordAt is the eight bytes from a position on. Stating the capacity spares the load several instructions.
func wordAt(s []byte, i int) uint64 { return binary.LittleEndian.Uint64(s[i : i+8 : i+8]) }

// stringStops sets the high bit of the first quote, backslash or control character in a word, and maybe later ones.
func stringStops(w uint64) uint64 {
	return ((w ^ lowBits*0x02 - lowBits*0x21) | (w ^ lowBits*'\\' - lowBits)) &^ w & highBits
}

// plainEnd passes the text of a string up to its first quote, backslash or control character.
func plainEnd(s []byte, i int) int {
	for ; i+8 <= len(s); i += 8 {
		if stops := stringStops(wordAt(s, i)); stops != 0 {
			return i + bits.TrailingZeros64(stops)>>3
		}
	}
	return i + bits.TrailingZeros64(stringStops(lastBytes(s, i)))>>3
}

// lastBytes is the fewer than eight bytes from i on as a word, filled up with zeros.
func lastBytes(s []byte, i int) (word uint64) {
	if len(s) >= 8 {
		return wordAt(s, len(s)-8) >> uint(8*(i+8-len(s)))
	}
	for j := len(s) - 1; j >= i; j-- {
		word = word<<8 | uint64(s[j])
	}
	return word
}

// safeDigits is how many digits always fit an Int.
const safeDigits = 18

var powersOfTen = [9]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// readDigits returns the end of a run of digits and their value, which wraps if there are too many.
func readDigits(s []byte, i int) (end int, value uint64) {
	for {
		var word uint64
		if i+8 <= len(s) {
			word = wordAt(s, i)
		} else {
			word = lastBytes(s, i)
		}
		word ^= lowBits * '0'
		n := countDigits(word)
		if n > 0 {
			i, value = i+n, value*powersOfTen[n]+valueOfDigits(word, n)
		}
		if n < 8 {
			return i, value
		}
	}
}

// countDigits is how many digits a word starts with, once '0' has been taken from each of its bytes.
func countDigits(word uint64) int {
	return bits.TrailingZeros64((word+lowBits*(0x80-10)|word)&highBits) >> 3
}

// valueOfDigits is the number that the first n of them spell, where n is at least 1.
func valueOfDigits(word uint64, n int) uint64 {
	// The digits move to the top, and neighbours then merge into numbers of two, four and eight.
	word <<= uint(-8*n) & 63
	word = (word * (10<<8 + 1) >> 8) & 0x00FF00FF00FF00FF
	word = (word * (100<<16 + 1) >> 16) & 0x0000FFFF0000FFFF
	return word * (10000<<32 + 1) >> 32
}

// skipString starts after the opening quote.
func skipString(s []byte, i int) (end int, escaped bool) {
	for {
		i = plainEnd(s, i)
		switch c := at(s, i); {
		case c == '"':
			return i + 1, escaped
		case c < ' ':
			return ^i, false
		case unescaped[at(s, i+1)] != 0:
			i, escaped = i+2, true
		case hexEscape(s[i:]) >= 0:
			i, escaped = i+6, true
		default:
			return ^i, false
		}
	}
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// hexEscape is the code of the \uXXXX that s starts with, or -1.
func hexEscape(s []byte) (r rune) {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return -1
	}
	for _, c := range s[2:6] {
		switch {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case c|0x20-'a' <= 5:
			r = r<<4 | rune(c|0x20-'a'+10)
		default:
			return -1
		}
	}
	return r
}

// appendUnescaped adds the content of a string that skipString accepted.
func appendUnescaped(dst, s []byte) []byte {
	for {
		i := bytes.IndexByte(s, '\\')
		if i < 0 {
			return append(dst, s...)
		}
		dst, s = append(dst, s[:i]...), s[i:]
		r := hexEscape(s)
		if r < 0 {
			dst, s = append(dst, unescaped[s[1]]), s[2:]
			continue
		}
		if s = s[6:]; utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, hexEscape(s)); r != utf8.RuneError {
				s = s[6:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
}

func skipDigits(s []byte, from int) int {
	i := from
	for uint(i) < uint(len(s)) && s[i]-'0' <= 9 {
		i++
	}
	if i == from {
		return ^i
	}
	return i
}

func skipNumber(s []byte, i int) int {
	if at(s, i) == '-' {
		i++
	}
	if at(s, i) == '0' {
		i++
	} else {
		i = skipDigits(s, i)
	}
	if at(s, i) == '.' {
		i = skipDigits(s, i+1)
	}
	if at(s, i)|0x20 == 'e' {
		if i++; at(s, i) == '+' || at(s, i) == '-' {
			i++
		}
		i = skipDigits(s, i)
	}
	return i
}

func skipWord(s []byte, i int, word string) int {
	if len(s)-i < len(word) || string(s[i:i+len(word)]) != word {
		return ^i
	}
	return i + len(word)
}

func skipValue(s []byte, i, depth int) int {
	switch at(s, i) {
	case '"':
		end, _ := skipString(s, i+1)
		return end
	case '{', '[':
		return skipContainer(s, i, depth+1)
	case 't':
		return skipWord(s, i, "true")
	case 'f':
		return skipWord(s, i, "false")
	case 'n':
		return skipWord(s, i, "null")
	}
	return skipNumber(s, i)
}

// skipName reads `"name":` and the spaces after it.
func skipName(s []byte, i int) (name []byte, escaped bool, end int) {
	if at(s, i) != '"' {
		return nil, false, ^i
	}
	if end, escaped = skipString(s, i+1); end < 0 {
		return nil, false, end
	}
	name = s[i+1 : end-1]
	if end = skipSpace(s, end); at(s, end) != ':' {
		return nil, false, ^end
	}
	return name, escaped, skipSpace(s, end+1)
}

func skipContainer(s []byte, i, depth int) int {
	if depth > maxDepth {
		return ^i
	}
	closer := s[i] + 2
	if i = skipSpace(s, i+1); at(s, i) == closer {
		return i + 1
	}
	for {
		if closer == '}' {
			if _, _, i = skipName(s, i); i < 0 {
				return i
			}
		}
		if i = skipValue(s, i, depth); i < 0 {
			return i
		}
		switch i = skipSpace(s, i); at(s, i) {
		case closer:
			return i + 1
		case ',':
			i = skipSpace(s, i+1)
		default:
			return ^i
		}
	}
}

// ValueOf reads one valid JSON value. Its bytes are part of raw or, if text had to be unescaped, replace scratch.
func ValueOf(raw []byte, scratch *[]byte) tuple.Value {
	switch at(raw, 0) {
	case '"':
		text := raw[1 : len(raw)-1]
		if bytes.IndexByte(text, '\\') >= 0 {
			*scratch = appendUnescaped((*scratch)[:0], text)
			text = *scratch
		}
		return tuple.OfText(text)
	case '{', '[':
		return tuple.Value{Kind: tuple.JSON, Bytes: raw}
	case 't', 'f':
		return tuple.OfBool(raw[0] == 't')
	case 'n':
		return tuple.Blank()
	case 0:
		return tuple.Value{}
	}
	// A number beyond the range of a float comes back as an infinity.
	number, _ := tuple.ParseNumber(raw)
	return number
}
