package expr

import (
	"bytes"
	"errors"
	"math"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// operation is a binary operator. Its meaning is written once, here, for columns and the virtual machine alike.
type operation int

const (
	opAdd operation = iota
	opSubtract
	opMultiply
	opDivide
	opModulo
	opPower
	opEqual
	opNotEqual
	opLess
	opLessOrEqual
	opMore
	opMoreOrEqual
	opAnd
	opOr
	opContains
	opStartsWith
	opEndsWith
)

var operators = map[string]operation{
	"+": opAdd, "-": opSubtract, "*": opMultiply, "/": opDivide, "%": opModulo, "**": opPower, "^": opPower,
	"==": opEqual, "!=": opNotEqual, "<": opLess, "<=": opLessOrEqual, ">": opMore, ">=": opMoreOrEqual,
	"and": opAnd, "&&": opAnd, "or": opOr, "||": opOr,
	"contains": opContains, "startsWith": opStartsWith, "endsWith": opEndsWith,
}

var (
	errKinds    = errors.New("the operator does not apply to these kinds")
	errOverflow = errors.New("the result does not fit a 64-bit integer; declare the field as decimal or float")
	errByZero   = errors.New("division by zero")
	errInfinite = errors.New("the result is not a finite number")
)

func (op operation) isArithmetic() bool { return op <= opPower }
func (op operation) isComparison() bool { return op >= opEqual && op <= opMoreOrEqual }
func (op operation) isEquality() bool   { return op == opEqual || op == opNotEqual }
func (op operation) isTextTest() bool   { return op >= opContains }

func isNumber(k tuple.Kind) bool { return k == tuple.Int || k == tuple.Float || k == tuple.Decimal }

// resultKind is the kind that arithmetic gives; Null if it does not apply.
func (op operation) resultKind(a, b tuple.Kind) tuple.Kind {
	switch {
	case op == opAdd && a == tuple.String && b == tuple.String:
		return tuple.String
	case !isNumber(a) || !isNumber(b):
		return tuple.Null
	case op == opDivide || op == opPower || a == tuple.Float || b == tuple.Float:
		return tuple.Float
	case a == tuple.Int && b == tuple.Int:
		return tuple.Int
	}
	return tuple.Decimal
}

// outcomes has bit 0, 1 or 2 set if a comparison holds for less, equal or more.
func (op operation) outcomes() uint64 { return [...]uint64{2, 5, 1, 3, 4, 6}[op-opEqual] }

// apply computes a op b. The result's bytes, if any, are in scratch.
func (op operation) apply(a, b tuple.Value, scratch *[]byte) (tuple.Value, error) {
	switch {
	case op == opAnd || op == opOr:
		return logic(tuple.OfBool(op == opOr), a, b)
	case a.Kind == tuple.Null || b.Kind == tuple.Null:
		return tuple.Value{}, nil
	case op.isComparison():
		return op.compare(a, b)
	case op.isTextTest():
		return op.testText(a, b)
	}
	switch op.resultKind(a.Kind, b.Kind) {
	case tuple.String:
		if len(a.Bytes)+len(b.Bytes) > maxText {
			return tuple.Value{}, errLongText
		}
		*scratch = append(append((*scratch)[:0], a.Bytes...), b.Bytes...)
		return tuple.OfText(*scratch), nil
	case tuple.Int:
		n, err := op.onInts(a.Int(), b.Int())
		return tuple.OfInt(n), err
	case tuple.Float:
		f, err := op.onFloats(floatOf(a), floatOf(b))
		return tuple.OfFloat(f), err
	case tuple.Decimal:
		return op.onDecimals(a, b, scratch)
	}
	return tuple.Value{}, errKinds
}

func floatOf(number tuple.Value) float64 {
	f, _ := tuple.AsFloat(number)
	return f
}

// logic is three-valued: the deciding value wins, and otherwise a missing one does.
func logic(deciding, a, b tuple.Value) (tuple.Value, error) {
	for _, v := range [...]tuple.Value{a, b} {
		if v.Kind > tuple.Bool {
			return tuple.Value{}, errKinds
		}
		if v.Kind == tuple.Bool && v.Word == deciding.Word {
			return deciding, nil
		}
	}
	if a.Kind == tuple.Null {
		return a, nil
	}
	return b, nil
}

func (op operation) compare(a, b tuple.Value) (tuple.Value, error) {
	var order int
	switch {
	case a.Kind == tuple.JSON || b.Kind == tuple.JSON:
		return tuple.Value{}, errKinds
	case a.Kind == tuple.String && b.Kind == tuple.String:
		order = bytes.Compare(a.Bytes, b.Bytes)
	case isNumber(a.Kind) && isNumber(b.Kind) && (a.Kind == tuple.Float || b.Kind == tuple.Float):
		order = orderOf(floatOf(a), floatOf(b))
	case a.Kind == b.Kind || isNumber(a.Kind) && isNumber(b.Kind):
		order = tuple.Compare(a, b)
	case op.isEquality():
		order = 1
	default:
		return tuple.Value{}, errKinds
	}
	return tuple.OfBool(op.outcomes()>>(orderOf(order, 0)+1)&1 != 0), nil
}

func orderOf[N int | int64 | float64](a, b N) int {
	order := 0
	if a < b {
		order = -1
	}
	if a > b {
		order = 1
	}
	return order
}

func (op operation) testText(a, b tuple.Value) (tuple.Value, error) {
	switch {
	case a.Kind != tuple.String || b.Kind != tuple.String:
		return tuple.Value{}, errKinds
	case op == opContains:
		return tuple.OfBool(bytes.Contains(a.Bytes, b.Bytes)), nil
	case op == opStartsWith:
		return tuple.OfBool(bytes.HasPrefix(a.Bytes, b.Bytes)), nil
	}
	return tuple.OfBool(bytes.HasSuffix(a.Bytes, b.Bytes)), nil
}

func (op operation) onInts(a, b int64) (n int64, err error) {
	var wrapped bool
	switch op {
	case opAdd:
		n = a + b
		wrapped = (n > a) != (b > 0)
	case opSubtract:
		n = a - b
		wrapped = (n < a) != (b > 0)
	case opMultiply:
		n = a * b
		small := a == int64(int32(a)) && b == int64(int32(b))
		wrapped = !small && a != 0 && (n/a != b || a == -1 && b == math.MinInt64)
	default:
		if b == 0 {
			return 0, errByZero
		}
		n = a % b
	}
	if wrapped {
		return 0, errOverflow
	}
	return n, nil
}

func (op operation) onFloats(a, b float64) (f float64, err error) {
	switch {
	case op == opAdd:
		f = a + b
	case op == opSubtract:
		f = a - b
	case op == opMultiply:
		f = a * b
	case op == opPower:
		f = math.Pow(a, b)
	case b == 0:
		return 0, errByZero
	case op == opDivide:
		f = a / b
	default:
		f = math.Mod(a, b)
	}
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return 0, errInfinite
	}
	return f, nil
}
