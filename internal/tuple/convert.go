package tuple

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"time"
	"unsafe"
)

// AppendText adds v as a person would write it. Null adds nothing, and a time is RFC 3339 in UTC.
func AppendText(dst []byte, v Value) []byte {
	switch v.Kind {
	case Null:
		return dst
	case Bool:
		return strconv.AppendBool(dst, v.Bool())
	case Int:
		return strconv.AppendInt(dst, v.Int(), 10)
	case Float:
		if size := math.Abs(v.Float()); size != 0 && (size < 1e-6 || size >= 1e21) {
			return strconv.AppendFloat(dst, v.Float(), 'e', -1, 64)
		}
		return strconv.AppendFloat(dst, v.Float(), 'f', -1, 64)
	case Time:
		return time.UnixMicro(v.Int()).UTC().AppendFormat(dst, time.RFC3339Nano)
	}
	return append(dst, v.Bytes...)
}

// ParseNumber reads text as an Int, as an exact Decimal if it has a fraction or is too large, or as a Float if it
// has an exponent. Spaces around it, a plus sign and leading zeros are accepted. A Decimal borrows from text; only
// the odd spellings .5 and -01.5 allocate.
func ParseNumber(text []byte) (Value, bool) {
	if len(text) == 0 || text[0] <= ' ' || text[len(text)-1] <= ' ' {
		if text = bytes.TrimSpace(text); len(text) == 0 {
			return Value{}, false
		}
	}
	negative, digits := text[0] == '-', text
	if negative || text[0] == '+' {
		digits = text[1:]
	}
	for len(digits) > 1 && digits[0] == '0' && digits[1]-'0' <= 9 {
		digits = digits[1:]
	}
	whole, n := 0, uint64(0)
	for ; whole < len(digits) && digits[whole]-'0' <= 9; whole++ {
		n = n*10 + uint64(digits[whole]-'0')
	}
	end, fraction := whole, 0
	if end < len(digits) && digits[end] == '.' {
		for end++; end < len(digits) && digits[end]-'0' <= 9; end++ {
			fraction++
		}
	}
	switch {
	case whole+fraction == 0:
		return Value{}, false
	case end < len(digits):
		if digits[end]|0x20 != 'e' || bytes.IndexByte(digits[end:], '_') >= 0 {
			return Value{}, false
		}
		f, err := parseFloat(text)
		return OfFloat(f), err == nil
	case fraction == 0 && whole <= 19 && negative && n <= 1<<63:
		return OfInt(-int64(n)), true
	case fraction == 0 && whole <= 19 && n < 1<<63:
		return OfInt(int64(n)), true
	}
	tidy := whole > 0 && (!negative || len(digits) == len(text)-1)
	if tidy && negative {
		digits = text
	}
	if fraction == 0 {
		digits = bytes.TrimSuffix(digits, []byte("."))
	}
	if !tidy {
		digits = respell(negative, digits)
	}
	return Value{Kind: Decimal, Bytes: digits}, true
}

func respell(negative bool, digits []byte) (spelled []byte) {
	if negative {
		spelled = append(spelled, '-')
	}
	if digits[0] == '.' {
		spelled = append(spelled, '0')
	}
	return append(spelled, digits...)
}

// parseFloat avoids a copy, which is safe since strconv keeps none of its argument.
func parseFloat(text []byte) (float64, error) {
	return strconv.ParseFloat(unsafe.String(unsafe.SliceData(text), len(text)), 64)
}

// AsFloat is the nearest float to a number of any kind, or to text that spells one.
func AsFloat(v Value) (float64, bool) {
	switch v.Kind {
	case Int:
		return float64(v.Int()), true
	case Float:
		return v.Float(), true
	case Decimal:
		f, err := parseFloat(v.Bytes)
		return f, err == nil
	case String:
		if number, ok := ParseNumber(v.Bytes); ok {
			return AsFloat(number)
		}
	}
	return 0, false
}

var kindOrder = [...]int{Null: 0, Bool: 1, Int: 2, Float: 2, Decimal: 2, Time: 3, String: 4, JSON: 5}

// Compare orders all values: null, bools, numbers, times, text, JSON. Numbers of any kind compare by value,
// a Float counting as the decimal that it is written as, and NaN comes first among them.
func Compare(a, b Value) int {
	switch {
	case kindOrder[a.Kind] != kindOrder[b.Kind]:
		return cmp.Compare(kindOrder[a.Kind], kindOrder[b.Kind])
	case a.Kind == Decimal && b.Kind == Decimal:
		return compareDecimals(a.Bytes, b.Bytes)
	case a.Kind != b.Kind:
		return compareMixed(a, b)
	case a.Kind == Float:
		return cmp.Compare(a.Float(), b.Float())
	case a.Kind.HasBytes():
		return bytes.Compare(a.Bytes, b.Bytes)
	}
	return cmp.Compare(a.Int(), b.Int())
}

// compareMixed looks at the digits only when the two numbers round to the same float.
func compareMixed(a, b Value) int {
	x, _ := AsFloat(a)
	y, _ := AsFloat(b)
	switch {
	case x != y:
		return cmp.Compare(x, y)
	case math.IsInf(x, 0) && a.Kind == Float:
		return cmp.Compare(x, 0)
	case math.IsInf(y, 0) && b.Kind == Float:
		return cmp.Compare(0, y)
	}
	var left, right [32]byte
	return compareDecimals(appendDigits(left[:0], a), appendDigits(right[:0], b))
}

func appendDigits(dst []byte, v Value) []byte {
	if v = Canonical(v); v.Kind == Float {
		return strconv.AppendFloat(dst, v.Float(), 'f', -1, 64)
	}
	return AppendText(dst, v)
}

func compareDecimals(a, b []byte) int {
	signA, wholeA, fractionA := splitDecimal(a)
	signB, wholeB, fractionB := splitDecimal(b)
	if signA != signB {
		return cmp.Compare(signA, signB)
	}
	return signA * cmp.Or(
		cmp.Compare(len(wholeA), len(wholeB)), bytes.Compare(wholeA, wholeB), bytes.Compare(fractionA, fractionB))
}

func splitDecimal(text []byte) (sign int, whole, fraction []byte) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ = bytes.Cut(text, []byte("."))
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	switch {
	case len(whole)+len(fraction) == 0:
		return 0, nil, nil
	case negative:
		return -1, whole, fraction
	}
	return 1, whole, fraction
}
