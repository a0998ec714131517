package expr

import (
	"bytes"
	"errors"
	"math/big"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

const maxDecimalDigits = 1000

var errTooManyDigits = errors.New("a decimal of more than 1000 digits cannot be computed with; declare it as float")

// scaleOf is the number of digits after the point.
func scaleOf(v tuple.Value) int {
	if point := bytes.IndexByte(v.Bytes, '.'); point >= 0 {
		return len(v.Bytes) - point - 1
	}
	return 0
}

func bigUnitsOf(v tuple.Value, scale int) *big.Int {
	units := big.NewInt(v.Int())
	if v.Kind == tuple.Decimal {
		units.SetString(string(bytes.Replace(v.Bytes, []byte("."), nil, 1)), 10)
	}
	return units.Mul(units, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale-scaleOf(v))), nil))
}

func (op operation) onDecimals(a, b tuple.Value, scratch *[]byte) (tuple.Value, error) {
	result, fits := op.onFixed(fixedOf(a.Kind, a.Word, a.Bytes), fixedOf(b.Kind, b.Word, b.Bytes))
	if !fits {
		return op.onBigDecimals(a, b, scratch)
	}
	*scratch = result.appendTo((*scratch)[:0])
	return tuple.Value{Kind: tuple.Decimal, Bytes: *scratch}, nil
}

func (op operation) onBigDecimals(a, b tuple.Value, scratch *[]byte) (tuple.Value, error) {
	if len(a.Bytes) > maxDecimalDigits || len(b.Bytes) > maxDecimalDigits {
		return tuple.Value{}, errTooManyDigits
	}
	scaleA, scaleB, scale := op.scales(scaleOf(a), scaleOf(b))
	x, y := bigUnitsOf(a, scaleA), bigUnitsOf(b, scaleB)
	switch {
	case op == opAdd:
		x.Add(x, y)
	case op == opSubtract:
		x.Sub(x, y)
	case op == opMultiply:
		x.Mul(x, y)
	case y.Sign() == 0:
		return tuple.Value{}, errByZero
	default:
		x.Rem(x, y)
	}
	*scratch = placePoint(x.Append((*scratch)[:0], 10), 0, scale)
	return tuple.Value{Kind: tuple.Decimal, Bytes: *scratch}, nil
}

// scales gives those to which an operation brings its operands, and that of its result.
func (op operation) scales(a, b int) (left, right, result int) {
	if op == opMultiply {
		return a, b, a + b
	}
	return max(a, b), max(a, b), max(a, b)
}

// placePoint divides the whole number that text holds from start on by 10^scale.
func placePoint(text []byte, start, scale int) []byte {
	if scale == 0 {
		return text
	}
	if text[start] == '-' {
		start++
	}
	for len(text)-start <= scale {
		text = insert(text, start, '0')
	}
	return insert(text, len(text)-scale, '.')
}

// insert is several times quicker than slices.Insert when few bytes follow.
func insert(text []byte, at int, c byte) []byte {
	for i := at; i < len(text); i++ {
		c, text[i] = text[i], c
	}
	return append(text, c)
}
