// Package packed stores Go values as MessagePack. A type is examined once, and its values are then read and written
// by offset; reflection remains only to allocate slices and pointers, and for maps.
//
// A struct is a map by field name, unexported fields included, so fields may be added, removed and reordered.
// Integers have a fixed width, so that a value which only counts keeps its size and is overwritten in place.
package packed

import (
	"encoding"
	"encoding/binary"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// Codec packs the values of one type. Any number of goroutines may share it.
type Codec[T any] struct {
	node
	// size is that of every value, or -1 if it varies.
	size    int
	hasMaps bool
	// mark starts every value if the type is one number of 64 bits, as a count or a sum is. Otherwise it starts none.
	mark byte
}

// node packs what a pointer points to. It unpacks only into a zero value.
type node struct {
	pack   func(dst []byte, p unsafe.Pointer) []byte
	unpack func(src []byte, p unsafe.Pointer) (rest []byte, err error)
}

// For returns the codec of a type, or says what part of it cannot be stored.
func For[T any]() (Codec[T], error) {
	n, err := compile(reflect.TypeFor[T](), nil)
	c := Codec[T]{n, -1, holds(reflect.TypeFor[T](), reflect.Map), unusedMark}
	if err == nil && isFixed(reflect.TypeFor[T]()) {
		zero, t := c.Append(nil, new(T)), reflect.TypeFor[T]()
		_, isScalar := scalars[t.Kind()]
		if c.size = len(zero); isScalar && t.Size() == 8 {
			c.mark = zero[0]
		}
	}
	return c, err
}

func isFixed(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isFixed(t.Elem())
	case reflect.Struct:
		return !slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return !isFixed(f.Type) })
	}
	_, isScalar := scalars[t.Kind()]
	return isScalar && t.Kind() != reflect.String
}

// holds reports whether a type is of a kind, or has a field or an element in its own memory that is.
func holds(t reflect.Type, kind reflect.Kind) bool {
	switch _, found := wholes[t]; {
	case found:
		return false
	case t.Kind() == reflect.Array:
		return holds(t.Elem(), kind)
	case t.Kind() == reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return holds(f.Type, kind) })
	}
	return t.Kind() == kind
}

// IsHollow reports whether a value has maps, and would be the zero value if those that are empty were nil.
func (c *Codec[T]) IsHollow(v *T) bool { return c.hasMaps && isHollow(reflect.ValueOf(v).Elem()) }

func isHollow(v reflect.Value) bool {
	hollow := true
	switch v.Kind() {
	case reflect.Map, reflect.Slice:
		return v.Len() == 0
	case reflect.Array:
		for i := range v.Len() {
			hollow = hollow && isHollow(v.Index(i))
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			hollow = hollow && isHollow(field)
		}
	default:
		return v.IsZero()
	}
	return hollow
}

// Overwrite packs a value over a stored one, if it is sure to have that size and is not the zero value.
func (c *Codec[T]) Overwrite(stored []byte, v *T) bool {
	if len(stored) != c.size {
		return false
	}
	var bits uint64
	memory := unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
	for ; len(memory) >= 8; memory = memory[8:] {
		bits |= binary.LittleEndian.Uint64(memory)
	}
	for _, b := range memory {
		bits |= uint64(b)
	}
	if bits != 0 {
		c.pack(stored[:0], unsafe.Pointer(v))
	}
	return bits != 0
}

// ReadNumber is a quick Read, if the type is one number of 64 bits and src holds such a one.
func (c *Codec[T]) ReadNumber(src []byte, v *T) bool {
	if len(src) != 9 || src[0] != c.mark {
		return false
	}
	*(*uint64)(unsafe.Pointer(v)) = binary.BigEndian.Uint64(src[1:])
	return true
}

// OverwriteNumber is a quick Overwrite of what ReadNumber has read.
func OverwriteNumber[T any](stored []byte, v *T) bool {
	bits := *(*uint64)(unsafe.Pointer(v))
	if bits != 0 {
		binary.BigEndian.PutUint64(stored[1:], bits)
	}
	return bits != 0
}

// Append adds a value to dst.
func (c *Codec[T]) Append(dst []byte, v *T) []byte { return c.pack(dst, unsafe.Pointer(v)) }

// Read replaces *v by the value in src, or by the zero value if src is empty. The result shares no memory with src.
func (c *Codec[T]) Read(src []byte, v *T) (err error) {
	var zero T
	if *v = zero; len(src) > 0 {
		_, err = c.unpack(src, unsafe.Pointer(v))
	}
	return err
}

const int64Mark, unusedMark = 0xD3, 0xC1

func appendInt(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, int64Mark), uint64(n))
}

func signed[N int | int8 | int16 | int32 | int64]() node {
	return node{
		func(dst []byte, p unsafe.Pointer) []byte { return appendInt(dst, int64(*(*N)(p))) },
		func(src []byte, p unsafe.Pointer) (rest []byte, err error) {
			var n int64
			if len(src) >= 9 && src[0] == int64Mark {
				n, rest = int64(binary.BigEndian.Uint64(src[1:])), src[9:]
			} else {
				n, rest, err = msgp.ReadInt64Bytes(src)
			}
			if *(*N)(p) = N(n); int64(N(n)) != n {
				err = fmt.Errorf("%d does not fit %T", n, N(0))
			}
			return rest, err
		},
	}
}

func unsigned[N uint | uint8 | uint16 | uint32 | uint64]() node {
	const mark = 0xCF
	return node{
		func(dst []byte, p unsafe.Pointer) []byte {
			return binary.BigEndian.AppendUint64(append(dst, mark), uint64(*(*N)(p)))
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			n, rest, err := msgp.ReadUint64Bytes(src)
			if *(*N)(p) = N(n); uint64(N(n)) != n {
				err = fmt.Errorf("%d does not fit %T", n, N(0))
			}
			return rest, err
		},
	}
}

func scalar[V any](pack func([]byte, V) []byte, unpack func([]byte) (V, []byte, error)) node {
	return node{
		func(dst []byte, p unsafe.Pointer) []byte { return pack(dst, *(*V)(p)) },
		func(src []byte, p unsafe.Pointer) (rest []byte, err error) {
			*(*V)(p), rest, err = unpack(src)
			return rest, err
		},
	}
}

var scalars = map[reflect.Kind]node{
	reflect.Int: signed[int](), reflect.Int8: signed[int8](), reflect.Int16: signed[int16](),
	reflect.Int32: signed[int32](), reflect.Int64: signed[int64](),
	reflect.Uint: unsigned[uint](), reflect.Uint8: unsigned[uint8](), reflect.Uint16: unsigned[uint16](),
	reflect.Uint32: unsigned[uint32](), reflect.Uint64: unsigned[uint64](),
	reflect.Bool:    scalar(msgp.AppendBool, msgp.ReadBoolBytes),
	reflect.Float32: scalar(msgp.AppendFloat32, msgp.ReadFloat32Bytes),
	reflect.Float64: scalar(msgp.AppendFloat64, msgp.ReadFloat64Bytes),
	reflect.String:  scalar(msgp.AppendString, msgp.ReadStringBytes),
}

// wholes holds the structs that would not come back the same if they were stored field by field.
var wholes = map[reflect.Type]node{
	reflect.TypeFor[time.Time]():      scalar(msgp.AppendTimeExt, msgp.ReadTimeUTCBytes),
	reflect.TypeFor[netip.Addr]():     address[netip.Addr](),
	reflect.TypeFor[netip.AddrPort](): address[netip.AddrPort](),
	reflect.TypeFor[netip.Prefix]():   address[netip.Prefix](),
}

func address[A encoding.BinaryMarshaler]() node {
	return scalar(func(dst []byte, a A) []byte {
		raw, _ := a.MarshalBinary() // Those of netip never fail.
		return msgp.AppendBytes(dst, raw)
	}, func(src []byte) (a A, rest []byte, err error) {
		raw, rest, err := msgp.ReadBytesZC(src)
		if err == nil {
			err = any(&a).(encoding.BinaryUnmarshaler).UnmarshalBinary(raw)
		}
		return a, rest, err
	})
}

// compile takes the types that hold t, since a value of a type that holds itself could be a cycle.
func compile(t reflect.Type, holders []reflect.Type) (node, error) {
	if n, found := scalars[t.Kind()]; found {
		return n, nil
	}
	for whole, n := range wholes {
		if t.Kind() == reflect.Struct && t.ConvertibleTo(whole) {
			return n, nil
		}
	}
	switch kind := t.Kind(); {
	case slices.Contains(holders, t):
		return node{}, fmt.Errorf("%s holds itself, and cannot be stored", t)
	case t.PkgPath() == "unique", kind == reflect.Pointer && slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Map}, t.Elem().Kind()):
		return node{}, fmt.Errorf("%s cannot be stored; store what it points to", t)
	case kind == reflect.Struct:
		return compileStruct(t, append(holders, t))
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return scalar(msgp.AppendBytes, func(src []byte) ([]byte, []byte, error) { return msgp.ReadBytesBytes(src, nil) }), nil
	case kind == reflect.Map:
		return compileMap(t, append(holders, t))
	case kind != reflect.Slice && kind != reflect.Array && kind != reflect.Pointer:
		return node{}, fmt.Errorf("%s cannot be stored", t)
	}
	element, err := compile(t.Elem(), append(holders, t))
	if t.Kind() == reflect.Pointer {
		return pointerTo(t.Elem(), element), err
	}
	return listOf(t, element), err
}
