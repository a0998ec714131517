package expr

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// fixed is an exact number that is short enough for a word: a count of 10^-scale.
type fixed struct {
	units int64
	scale int
}

const maxFixedLength = 18

// notFixed stands for any other value.
var notFixed = fixed{scale: -1}

var powersOfTen = func() (powers [maxFixedLength]int64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

func fixedOf(kind tuple.Kind, word uint64, text []byte) (f fixed) {
	if kind == tuple.Int {
		return fixed{units: int64(word)}
	}
	if kind != tuple.Decimal || len(text) > maxFixedLength {
		return notFixed
	}
	for i, c := range text {
		if c >= '0' {
			f.units = f.units*10 + int64(c-'0')
		} else if c == '.' {
			f.scale = len(text) - i - 1
		}
	}
	if text[0] == '-' {
		f.units = -f.units
	}
	return f
}

// appendTo spells each side of an everyday number's point as one word, since the branches of strconv on how many
// digits there are would be toss-ups.
func (f fixed) appendTo(dst []byte) []byte {
	if f.scale == 0 || f.scale > 8 || f.units/1e8 >= powersOfTen[f.scale] || f.units/1e8 <= -powersOfTen[f.scale] {
		return placePoint(strconv.AppendInt(dst, f.units, 10), len(dst), f.scale)
	}
	if f.units < 0 {
		dst, f.units = append(dst, '-'), -f.units
	}
	const zeros, lastDigit = 0x3030303030303030, 1 << 56
	units, one := uint64(f.units), uint64(powersOfTen[f.scale])
	whole, fraction := eightDigits(units/one), eightDigits(units%one)
	leading := bits.TrailingZeros64(whole|lastDigit) / 8
	dst = binary.LittleEndian.AppendUint64(dst, (whole|zeros)>>(8*leading))
	dst = append(dst[:len(dst)-leading], '.')
	dst = binary.LittleEndian.AppendUint64(dst, (fraction|zeros)>>(64-8*f.scale))
	return dst[:len(dst)-8+f.scale]
}

// eightDigits spreads a number below 10^8 over the bytes of a word, by halves, with its first digit in the lowest.
func eightDigits(n uint64) uint64 {
	n = n/1e4 | n%1e4<<32
	hundreds := n * 10486 >> 20 & 0x0000007F0000007F
	n = hundreds | (n-100*hundreds)<<16
	tens := n * 103 >> 10 & 0x000F000F000F000F
	return tens | (n-10*tens)<<8
}

// float divides two exact floats, which rounds as reading the text would. Zero is left out, as its text may have a sign.
func (f fixed) float() (value float64, ok bool) {
	if f.scale < 0 || f.units == 0 || f.units > 1<<53 || f.units < -1<<53 {
		return 0, false
	}
	return float64(f.units) / float64(powersOfTen[f.scale]), true
}

func (f fixed) unitsAt(scale int) (units int64, fits bool) {
	if scale == f.scale {
		return f.units, true
	}
	units, err := opMultiply.onInts(f.units, powersOfTen[scale-f.scale])
	return units, err == nil
}

// onFixed does exact arithmetic. For a comparison it subtracts.
func (op operation) onFixed(a, b fixed) (result fixed, fits bool) {
	if a.scale < 0 || b.scale < 0 {
		return notFixed, false
	}
	if op.isComparison() {
		op = opSubtract
	}
	scaleA, scaleB, scale := op.scales(a.scale, b.scale)
	x, fitsA := a.unitsAt(scaleA)
	y, fitsB := b.unitsAt(scaleB)
	units, err := op.onInts(x, y)
	return fixed{units, scale}, fitsA && fitsB && err == nil
}

// numbers reads a column's numbers. It remembers the last decimal, which every row of a constant shares.
type numbers struct {
	*tuple.Column
	span uint64
	last fixed
}

func (n *numbers) fixed(row int) fixed {
	kind, word := n.Kinds[row], n.Words[row]
	if kind != tuple.Decimal {
		return fixedOf(kind, word, nil)
	}
	if word != n.span {
		n.span, n.last = word, fixedOf(kind, word, n.Bytes(row))
	}
	return n.last
}

// float is floatOf for a row.
func (n *numbers) float(row int) float64 {
	if n.Kinds[row] == tuple.Float {
		return math.Float64frombits(n.Words[row])
	}
	if f, ok := n.fixed(row).float(); ok {
		return f
	}
	return floatOf(n.Value(row))
}
