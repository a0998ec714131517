package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/vm/runtime"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// field converts a field of the current row, which happens only if the virtual machine reaches it.
func (e *Evaluator) field(slot int) (any, error) {
	if e.columns[slot] < 0 {
		return nil, nil
	}
	v := e.batch.Columns[e.columns[slot]].Value(e.row)
	if err := e.spend(len(v.Bytes)); err != nil {
		return nil, err
	}
	return toNative(v)
}

// functions are what compileProgram puts in place of fields and operators. In them, a decimal is a json.Number.
// The machine's environment is the Evaluator.
var functions = map[string]func(...any) (any, error){
	"$field":   func(a ...any) (any, error) { return a[0].(*Evaluator).field(a[1].(int)) },
	"$weighed": func(a ...any) (any, error) { return a[1], a[0].(*Evaluator).weigh(a[1]) },
	"$same":    func(a ...any) (any, error) { return a[0], nil },
	"$is":      func(a ...any) (any, error) { return a[0] == a[1], nil },
	"$missing": func(a ...any) (any, error) { return (a[0] == nil) == a[1], nil },
	"$member":  func(a ...any) (any, error) { return member(a[0], a[1]), nil },
	"$binary":  func(a ...any) (any, error) { return applyNative(operation(a[0].(int)), a[1].(string), a[2], a[3]) },
	"$in":      func(a ...any) (any, error) { return isIn(a[0], a[1]), nil },
	"$holds":   func(a ...any) (any, error) { return holds(a[0]) },
	"$not": func(a ...any) (any, error) {
		if a[0] == nil {
			return nil, nil
		}
		held, err := holds(a[0])
		return !held, err
	},
	"$floats": func(a ...any) (any, error) {
		if len(a) > 1 && a[1] == "int" {
			return beforeInt(a[0])
		}
		return mapNumbers(a[0], func(n json.Number) any { f, _ := n.Float64(); return f }), nil
	},
}

// beforeInt keeps int() from rounding a long decimal, and from wrapping a large float.
func beforeInt(v any) (any, error) {
	switch n := v.(type) {
	case json.Number:
		whole, _, _ := strings.Cut(string(n), ".")
		return whole, nil
	case float64:
		if !(math.Abs(n) < 1<<63) {
			return nil, errOverflow
		}
	}
	return v, nil
}

func holds(condition any) (bool, error) {
	held, ok := condition.(bool)
	if !ok && condition != nil {
		return false, fmt.Errorf("%s is neither true nor false", describe(condition))
	}
	return held, nil
}

func describe(v any) string {
	value, _ := fromNative(v)
	return fmt.Sprintf("the %s %.40q", value.Kind, tuple.AppendText(nil, value))
}

// member follows one step of a path. A path that leads nowhere is a missing value.
func member(from, key any) any {
	if from == nil || key == nil {
		return nil
	}
	_, named := key.(string)
	switch v := reflect.ValueOf(from); v.Kind() {
	case reflect.Slice:
		if i, ok := key.(int); named || ok && (i >= v.Len() || i < -v.Len()) {
			return nil
		}
	case reflect.Map:
	default:
		if named {
			return nil
		}
	}
	return runtime.Fetch(from, key)
}

func isIn(needle, haystack any) any {
	if needle == nil || haystack == nil {
		return nil
	}
	list := reflect.ValueOf(haystack)
	if list.Kind() != reflect.Slice {
		return runtime.In(needle, haystack)
	}
	for i := range list.Len() {
		if equal, _ := applyNative(opEqual, "==", needle, list.Index(i).Interface()); equal == true {
			return true
		}
	}
	return false
}

// onOthers is expr-lang's own arithmetic on times and durations, and its equality of arrays and objects.
var onOthers = map[operation]func(a, b any) any{
	opAdd: runtime.Add, opSubtract: runtime.Subtract, opMultiply: runtime.Multiply,
	opEqual:       func(a, b any) any { return runtime.Equal(a, b) },
	opNotEqual:    func(a, b any) any { return !runtime.Equal(a, b) },
	opLess:        func(a, b any) any { return runtime.Less(a, b) },
	opLessOrEqual: func(a, b any) any { return runtime.LessOrEqual(a, b) },
	opMore:        func(a, b any) any { return runtime.More(a, b) },
	opMoreOrEqual: func(a, b any) any { return runtime.MoreOrEqual(a, b) },
}

func applyNative(op operation, symbol string, a, b any) (any, error) {
	x, y := scalarOf(a), scalarOf(b)
	var scratch []byte
	v, err := op.apply(x, y, &scratch)
	switch {
	case err == nil:
		return toNative(v)
	case !errors.Is(err, errKinds):
		return nil, err
	case onOthers[op] != nil && (x.Kind == tuple.JSON || y.Kind == tuple.JSON || x.Kind == tuple.Time && y.Kind == x.Kind):
		return onOthers[op](a, b), nil
	}
	return nil, fmt.Errorf("%s does not apply to %s and %s", symbol, describe(a), describe(b))
}

// scalarOf gives whatever is no scalar the kind JSON, and no content.
func scalarOf(native any) tuple.Value {
	switch v := native.(type) {
	case nil:
		return tuple.Value{}
	case bool:
		return tuple.OfBool(v)
	case int:
		return tuple.OfInt(int64(v))
	case float64:
		return tuple.OfFloat(v)
	case string:
		return tuple.OfString(v)
	case json.Number:
		return tuple.Value{Kind: tuple.Decimal, Bytes: []byte(v)}
	case time.Time:
		return tuple.OfTime(v.UnixMicro())
	case time.Duration:
	default:
		if number := reflect.ValueOf(v); number.CanInt() {
			return tuple.OfInt(number.Int())
		}
	}
	return tuple.Value{Kind: tuple.JSON}
}

func fromNative(native any) (tuple.Value, error) {
	if d, ok := native.(time.Duration); ok {
		return tuple.OfString(d.String()), nil
	}
	v := scalarOf(native)
	if v.Kind == tuple.Float && (math.IsInf(v.Float(), 0) || math.IsNaN(v.Float())) {
		return tuple.Value{}, errInfinite
	}
	if v.Kind != tuple.JSON {
		return v, nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(native); err != nil {
		return tuple.Value{}, err
	}
	if v.Bytes = bytes.TrimSpace(text.Bytes()); v.Bytes[0] != '[' && v.Bytes[0] != '{' {
		v.Kind = tuple.Decimal
		if string(v.Bytes) == "null" {
			return tuple.Value{}, nil
		} else if v.Bytes[0] == '"' {
			return tuple.Value{}, fmt.Errorf("a %T cannot be the value of a field", native)
		}
	}
	return v, nil
}

func toNative(v tuple.Value) (any, error) {
	switch v.Kind {
	case tuple.Bool:
		return v.Bool(), nil
	case tuple.Int:
		return int(v.Int()), nil
	case tuple.Float:
		return v.Float(), nil
	case tuple.Time:
		return time.UnixMicro(v.Int()).UTC(), nil
	case tuple.String:
		return string(v.Bytes), nil
	case tuple.Decimal:
		return json.Number(v.Bytes), nil
	case tuple.JSON:
		decoder := json.NewDecoder(bytes.NewReader(v.Bytes))
		decoder.UseNumber()
		var tree any
		err := decoder.Decode(&tree)
		return mapNumbers(tree, narrow), err
	}
	return nil, nil
}

func narrow(n json.Number) any {
	if whole, err := strconv.Atoi(string(n)); err == nil {
		return whole
	}
	if strings.ContainsAny(string(n), "eE") {
		f, _ := n.Float64()
		return f
	}
	return n
}

// mapNumbers returns a copy of a tree with f applied to each json.Number.
func mapNumbers(tree any, f func(json.Number) any) any {
	switch v := tree.(type) {
	case json.Number:
		return f(v)
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = mapNumbers(v[i], f)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(v))
		for key := range v {
			object[key] = mapNumbers(v[key], f)
		}
		return object
	}
	return tree
}
