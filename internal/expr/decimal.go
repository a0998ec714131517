package expr

import (
	"bytes"
	"errors"
	"math/big"
	"slices"
	"strconv"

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

// unitsOf returns an Int or a Decimal as a count of 10^-scale, if that fits.
func unitsOf(v tuple.Value, scale int) (units int64, fits bool) {
	if len(v.Bytes) > 18 {
		return 0, false
	}
	if v.Kind == tuple.Int {
		units = v.Int()
	} else {
		for _, c := range v.Bytes {
			if c >= '0' {
				units = units*10 + int64(c-'0')
			}
		}
		if v.Bytes[0] == '-' {
			units = -units
		}
	}
	for range scale - scaleOf(v) {
		var err error
		if units, err = opMultiply.onInts(units, 10); err != nil {
			return 0, false
		}
	}
	return units, true
}

func bigUnitsOf(v tuple.Value, scale int) *big.Int {
	units := big.NewInt(v.Int())
	if v.Kind == tuple.Decimal {
		units.SetString(string(bytes.Replace(v.Bytes, []byte("."), nil, 1)), 10)
	}
	return units.Mul(units, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale-scaleOf(v))), nil))
}

func (op operation) onDecimals(a, b tuple.Value, scratch *[]byte) (tuple.Value, error) {
	scaleA, scaleB := scaleOf(a), scaleOf(b)
	scale := scaleA + scaleB
	if op != opMultiply {
		scale = max(scaleA, scaleB)
		scaleA, scaleB = scale, scale
	}
	x, fitsA := unitsOf(a, scaleA)
	y, fitsB := unitsOf(b, scaleB)
	if units, err := op.onInts(x, y); fitsA && fitsB && err == nil {
		*scratch = strconv.AppendInt((*scratch)[:0], units, 10)
	} else {
		if len(a.Bytes) > maxDecimalDigits || len(b.Bytes) > maxDecimalDigits {
			return tuple.Value{}, errTooManyDigits
		}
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
		*scratch = x.Append((*scratch)[:0], 10)
	}
	*scratch = placePoint(*scratch, scale)
	return tuple.Value{Kind: tuple.Decimal, Bytes: *scratch}, nil
}

func placePoint(digits []byte, scale int) []byte {
	if scale == 0 {
		return digits
	}
	sign := 0
	if digits[0] == '-' {
		sign = 1
	}
	for len(digits)-sign <= scale {
		digits = slices.Insert(digits, sign, '0')
	}
	return slices.Insert(digits, len(digits)-scale, '.')
}
