package typed

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
	"unsafe"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// cell converts one Go type.
type cell struct {
	// kind is what write gives, or Null if that varies.
	kind tuple.Kind
	// plain is set if the type is a string, or has the very bits of a word of its kind.
	plain bool
	// read is not called for a null, which leaves the zero value.
	read  func(v tuple.Value, to unsafe.Pointer) error
	write func(to *tuple.Column, from unsafe.Pointer) error
}

var cells = map[reflect.Kind]cell{
	reflect.Int: signed[int](), reflect.Int8: signed[int8](), reflect.Int16: signed[int16](),
	reflect.Int32: signed[int32](), reflect.Int64: signed[int64](),
	reflect.Uint: unsigned[uint](), reflect.Uint8: unsigned[uint8](), reflect.Uint16: unsigned[uint16](),
	reflect.Uint32: unsigned[uint32](), reflect.Uint64: unsigned[uint64](),
	reflect.Float32: floating[float32](), reflect.Float64: floating[float64](),
	reflect.Bool:   convert(tuple.Bool, toBool, tuple.OfBool),
	reflect.String: plain(convert(tuple.String, toString, fromString), true),
}

func cellOf(t reflect.Type) cell {
	c, simple := cells[t.Kind()]
	switch {
	case t == reflect.TypeFor[time.Time]():
		return convert(tuple.Time, toTime, fromTime)
	case t.Kind() == reflect.Pointer:
		return optional(t.Elem())
	case simple && !spellsItself(t):
		return c
	}
	return nested(t)
}

func spellsItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return t == reflect.TypeFor[json.Number]() ||
		p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func convert[V any](kind tuple.Kind, to func(tuple.Value) (V, error), from func(V) tuple.Value) cell {
	return cell{
		kind: kind,
		read: func(v tuple.Value, p unsafe.Pointer) (err error) {
			*(*V)(p), err = to(v)
			return err
		},
		write: func(c *tuple.Column, p unsafe.Pointer) error {
			c.Append(from(*(*V)(p)))
			return nil
		},
	}
}

func plain(c cell, is bool) cell {
	c.plain = is
	return c
}

func misfit(v tuple.Value, what string) error {
	return fmt.Errorf("%.60q is not %s", tuple.AppendText(nil, v), what)
}

// number reads text, as CSV gives it, for the number that it spells.
func number(v tuple.Value) tuple.Value {
	if v.Kind == tuple.String {
		if parsed, ok := tuple.ParseNumber(v.Bytes); ok {
			v = parsed
		}
	}
	return tuple.Canonical(v)
}

func signed[N int | int8 | int16 | int32 | int64]() cell {
	return plain(convert(tuple.Int, func(v tuple.Value) (N, error) {
		if n := number(v); n.Kind == tuple.Int && int64(N(n.Int())) == n.Int() {
			return N(n.Int()), nil
		}
		return 0, misfit(v, fmt.Sprintf("a whole number that fits %T", N(0)))
	}, func(n N) tuple.Value { return tuple.OfInt(int64(n)) }), unsafe.Sizeof(N(0)) == 8)
}

func unsigned[N uint | uint8 | uint16 | uint32 | uint64]() cell {
	kind := tuple.Int
	if unsafe.Sizeof(N(0)) == 8 {
		kind = tuple.Null
	}
	return convert(kind, func(v tuple.Value) (N, error) {
		n := number(v)
		word, fits := n.Word, n.Kind == tuple.Int && n.Int() >= 0
		if n.Kind == tuple.Decimal {
			large, err := strconv.ParseUint(string(n.Bytes), 10, 64)
			word, fits = large, err == nil
		}
		if !fits || uint64(N(word)) != word {
			return 0, misfit(v, fmt.Sprintf("a whole number that fits %T", N(0)))
		}
		return N(word), nil
	}, func(n N) tuple.Value {
		if uint64(n) > math.MaxInt64 {
			return tuple.Value{Kind: tuple.Decimal, Bytes: strconv.AppendUint(nil, uint64(n), 10)}
		}
		return tuple.OfInt(int64(n))
	})
}

func floating[F float32 | float64]() cell {
	return plain(convert(tuple.Float, func(v tuple.Value) (F, error) {
		if f, ok := tuple.AsFloat(v); ok {
			return F(f), nil
		}
		return 0, misfit(v, "a number")
	}, func(f F) tuple.Value { return tuple.OfFloat(float64(f)) }), unsafe.Sizeof(F(0)) == 8)
}

func toBool(v tuple.Value) (bool, error) {
	if v.Kind == tuple.Bool {
		return v.Bool(), nil
	}
	var text [24]byte
	if b, err := strconv.ParseBool(string(tuple.AppendText(text[:0], v))); err == nil {
		return b, nil
	}
	return false, misfit(v, "true or false")
}

func toString(v tuple.Value) (string, error) {
	var text [32]byte
	return string(tuple.AppendText(text[:0], v)), nil
}

func fromString(s string) tuple.Value {
	return tuple.OfText(unsafe.Slice(unsafe.StringData(s), len(s)))
}

// With no keys there is nothing to get wrong.
var isoTiming, _ = format.NewTiming(nil)

func toTime(v tuple.Value) (time.Time, error) {
	reader := isoTiming.NewReader()
	micros, err := reader.Read(v)
	if err != nil {
		return time.Time{}, misfit(v, "an ISO 8601 time; for another format, declare it as a time under the source's fields")
	}
	return time.UnixMicro(micros).UTC(), nil
}

func fromTime(t time.Time) tuple.Value {
	if t.IsZero() {
		return tuple.Value{}
	}
	return tuple.OfTime(t.UnixMicro())
}

// optional is the cell of a pointer, for which nil is null.
func optional(t reflect.Type) cell {
	target := cellOf(t)
	return cell{
		kind: target.kind,
		read: func(v tuple.Value, p unsafe.Pointer) error {
			*(*unsafe.Pointer)(p) = reflect.New(t).UnsafePointer()
			return target.read(v, *(*unsafe.Pointer)(p))
		},
		write: func(c *tuple.Column, p unsafe.Pointer) error {
			if from := *(*unsafe.Pointer)(p); from != nil {
				return target.write(c, from)
			}
			c.AppendWord(tuple.Null, 0)
			return nil
		},
	}
}

func nested(t reflect.Type) cell {
	return cell{
		read: func(v tuple.Value, p unsafe.Pointer) error {
			return json.Unmarshal(format.AppendJSON(nil, v), reflect.NewAt(t, p).Interface())
		},
		write: func(c *tuple.Column, p unsafe.Pointer) error {
			text, err := json.Marshal(reflect.NewAt(t, p).Interface())
			c.Append(format.ValueOf(text, new([]byte)))
			return err
		},
	}
}
