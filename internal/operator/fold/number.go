package fold

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"unicode"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	// maxDigits bounds the text of a number, since arithmetic on a longer one takes too long.
	maxDigits = 1000
	// wordDigits is how many digits always fit an int64.
	wordDigits = 18
)

var powersOfTen = func() (powers [wordDigits + 1]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

const declareIt = "declare its type on the source, as in fields: {amount: decimal}"

// numberOf returns v as a finite number or as null, or else says why it is neither.
func numberOf(v tuple.Value) (number tuple.Value, cause string) {
	switch {
	case v.Kind == tuple.Null || v.Kind == tuple.String && len(v.Bytes) == 0:
		return tuple.Value{}, ""
	case len(v.Bytes) > maxDigits:
		return tuple.Value{}, fmt.Sprintf("a value of %d bytes is not a number of at most %d digits", len(v.Bytes), maxDigits)
	case v.Kind == tuple.String:
		parsed, ok := tuple.ParseNumber(v.Bytes)
		if !ok && bytes.ContainsAny(v.Bytes, "0123456789") {
			return tuple.Value{}, fmt.Sprintf("%.40q is not a plain number; %s", v.Bytes, declareIt)
		} else if !ok {
			return tuple.Value{}, fmt.Sprintf("%.40q is not a number; if it means no value, list it under the source's missing", v.Bytes)
		}
		v = parsed
	case !isNumber(v.Kind):
		return tuple.Value{}, fmt.Sprintf("a %s is not a number", v.Kind)
	}
	if v.Kind == tuple.Float && !isFinite(v.Float()) {
		return tuple.Value{}, fmt.Sprintf("%v is not a finite number", v.Float())
	}
	return v, ""
}

// isDressedNumber reports whether text is a number to a person, but has a comma, a currency or a percent sign.
func isDressedNumber(text []byte) bool {
	digits, dressed := false, false
	for _, r := range string(text) {
		switch {
		case '0' <= r && r <= '9':
			digits = true
		case r == '.' || r == '-' || r == '+' || unicode.Is(unicode.Zs, r):
		case r == ',' || r == '%' || unicode.Is(unicode.Sc, r):
			dressed = true
		default:
			return false
		}
	}
	return digits && dressed
}

func isNumber(k tuple.Kind) bool { return k == tuple.Int || k == tuple.Float || k == tuple.Decimal }
func isFinite(f float64) bool    { return f-f == 0 }

// parseShort reads a decimal of at most wordDigits digits as units of 10^-scale.
func parseShort(text []byte) (units int64, scale uint8, ok bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > wordDigits {
		return 0, 0, false
	}
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			units = units*10 + int64(c-'0')
		case c == '.' && scale == 0 && i > 0 && i < len(text)-1:
			scale = uint8(len(text) - 1 - i)
		default:
			return 0, 0, false
		}
	}
	if negative {
		units = -units
	}
	return units, scale, true
}

// wide is a signed integer of 128 bits.
type wide struct{ low, high uint64 }

func widen(n int64) wide { return wide{uint64(n), uint64(n >> 63)} }

func (w wide) narrow() (int64, bool) { return int64(w.low), w == widen(int64(w.low)) }

func (w wide) plus(other wide) (sum wide, ok bool) {
	low, carry := bits.Add64(w.low, other.low, 0)
	high, _ := bits.Add64(w.high, other.high, carry)
	return wide{low, high}, int64((w.high^high)&(other.high^high)) >= 0
}

// shifted multiplies by 10^digits. It declines whatever could overflow, and a little more.
func (w wide) shifted(digits uint8) (product wide, ok bool) {
	factor := powersOfTen[digits]
	magnitude := w.high ^ uint64(int64(w.high)>>63)
	high, low := bits.Mul64(w.low, factor)
	return wide{low, high + w.high*factor}, digits == 0 || bits.Len64(magnitude)+bits.Len64(factor) < 64
}

// appendDecimal spells w units of 10^-scale.
func (w wide) appendDecimal(dst []byte, scale uint8) []byte {
	var room [48]byte
	var digits []byte
	if n, ok := w.narrow(); ok {
		digits = strconv.AppendInt(room[:0], n, 10)
	} else {
		n := big.NewInt(int64(w.high))
		digits = append(room[:0], n.Add(n.Lsh(n, 64), new(big.Int).SetUint64(w.low)).String()...)
	}
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	whole := len(digits) - int(scale)
	switch {
	case scale == 0:
		return append(dst, digits...)
	case whole > 0:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	}
	return append(append(dst, "0.000000000000000000"[:2-whole]...), digits...)
}

func rational(decimal []byte) *big.Rat {
	r, _ := new(big.Rat).SetString(string(decimal))
	return r
}

func scaleOf(decimal []byte) int {
	_, fraction, _ := bytes.Cut(decimal, []byte("."))
	return len(fraction)
}

// addDecimals is the slow way to add, for numbers of any length.
func addDecimals(a, b []byte) []byte {
	sum := rational(a)
	return []byte(sum.Add(sum, rational(b)).FloatString(max(scaleOf(a), scaleOf(b))))
}

// twoSum returns a+b and the error of its rounding.
func twoSum(a, b float64) (sum, lost float64) {
	sum = a + b
	if !isFinite(sum) {
		return sum, 0
	}
	part := sum - a
	return sum, (a - (sum - part)) + (b - part)
}

func readFloat(cell []byte) float64     { return math.Float64frombits(le.Uint64(cell)) }
func writeFloat(cell []byte, f float64) { le.PutUint64(cell, math.Float64bits(f)) }
