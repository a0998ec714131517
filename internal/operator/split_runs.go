package operator

import (
	"encoding/binary"
	"math/bits"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// runeClass is the set of characters whose runs a pattern matches.
type runeClass struct {
	ascii [utf8.RuneSelf]bool
	// Each toggle is a character from which on ASCII goes in or out of the class, as what carries it into the high
	// bit of every byte. They come in fours, padded with zeros, which carry nothing.
	toggles [][4]uint64
	// bounds holds the first and the last character of each range, in order.
	bounds []rune
}

// classOf returns nil unless the pattern is one repeated character class.
func classOf(pattern *regexp.Regexp) *runeClass {
	tree, err := syntax.Parse(pattern.String(), syntax.Perl)
	if err != nil {
		return nil
	}
	for tree = tree.Simplify(); tree.Op == syntax.OpCapture; {
		tree = tree.Sub[0]
	}
	if tree.Op != syntax.OpPlus || tree.Flags&syntax.NonGreedy != 0 || tree.Sub[0].Op != syntax.OpCharClass {
		return nil
	}
	class := &runeClass{bounds: tree.Sub[0].Rune}
	toggles := 0
	for r := range rune(utf8.RuneSelf) {
		if class.ascii[r] = class.has(r); class.ascii[r] == (toggles%2 == 1) {
			continue
		}
		if toggles%4 == 0 {
			class.toggles = append(class.toggles, [4]uint64{})
		}
		class.toggles[toggles/4][toggles%4] = uint64(0x80-r) * eachByte
		toggles++
	}
	return class
}

func (c *runeClass) has(r rune) bool { return format.InClass(c.bounds, r) }

// members has a bit for each of 1 to 64 ASCII characters. Each test takes eight, the last of which may overlap.
func (c *runeClass) members(chunk []byte) (mask uint64) {
	n := len(chunk)
	if n < 8 {
		var padded [8]byte
		copy(padded[:], chunk)
		chunk = padded[:]
	}
	for i := range c.toggles {
		t := &c.toggles[i]
		of := func(at int) uint64 {
			w := binary.LittleEndian.Uint64(chunk[at : at+8])
			high := ((w + t[0]) ^ (w + t[1]) ^ (w + t[2]) ^ (w + t[3])) & (0x80 * eachByte)
			// The multiplication gathers the eight high bits into the top byte.
			return high * 0x0002040810204081 >> 56 << (at & 63)
		}
		found := of(len(chunk) - 8)
		for at := 0; at < len(chunk)-8; at += 8 {
			found |= of(at)
		}
		mask ^= found
	}
	return mask & (1<<n - 1)
}

// appendASCIIRuns adds the span of each run in ASCII text, which starts at offset. It finds the edges of runs in a
// bit mask, because a branch for each byte would be mispredicted twice for each word.
func (c *runeClass) appendASCIIRuns(spans []uint64, text []byte, offset int) []uint64 {
	var start int
	var inside uint64
	for ; len(text) > 0; offset += 64 {
		chunk := text[:min(64, len(text))]
		text = text[len(chunk):]
		members := c.members(chunk)
		for edges := members ^ (members<<1 | inside); edges != 0; edges &= edges - 1 {
			at := offset + bits.TrailingZeros64(edges)
			if inside != 0 {
				spans = append(spans, tuple.Span(start, at-start))
			}
			start, inside = at, inside^1
		}
	}
	if inside != 0 {
		spans = append(spans, tuple.Span(start, offset-start))
	}
	return spans
}

// appendRuns is appendASCIIRuns for any text.
func (c *runeClass) appendRuns(spans []uint64, text []byte, offset int) []uint64 {
	start := 0
	for at := 0; at < len(text); {
		size, member := 1, c.ascii[text[at]%utf8.RuneSelf]
		if text[at] >= utf8.RuneSelf {
			var r rune
			r, size = utf8.DecodeRune(text[at:])
			member = c.has(r)
		}
		if !member {
			if at > start {
				spans = append(spans, tuple.Span(offset+start, at-start))
			}
			start = at + size
		}
		at += size
	}
	if start < len(text) {
		spans = append(spans, tuple.Span(offset+start, len(text)-start))
	}
	return spans
}

// eachByte has the lowest bit of every byte set, for working on eight characters at once.
const eachByte = 0x0101010101010101

func isASCII(text []byte) bool {
	if len(text) < 8 {
		return !slices.ContainsFunc(text, func(c byte) bool { return c >= utf8.RuneSelf })
	}
	seen := binary.LittleEndian.Uint64(text[len(text)-8:])
	for at := 0; at < len(text)-8; at += 8 {
		seen |= binary.LittleEndian.Uint64(text[at : at+8])
	}
	return seen&(0x80*eachByte) == 0
}

func appendLowerASCII(dst, text []byte) []byte {
	start := len(dst)
	dst = append(slices.Grow(dst, len(text)+8), text...)
	for at := start; at < len(dst); at += 8 {
		eight := dst[at : at+8]
		word := binary.LittleEndian.Uint64(eight)
		capitals := (word + (0x80-'A')*eachByte) &^ (word + (0x7F-'Z')*eachByte) & (0x80 * eachByte)
		binary.LittleEndian.PutUint64(eight, word|capitals>>2)
	}
	return dst
}
