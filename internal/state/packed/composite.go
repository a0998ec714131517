package packed

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

type field struct {
	node
	name string
	// label is the name as it is stored.
	label  string
	offset uintptr
}

type fields []field

func compileStruct(t reflect.Type, holders []reflect.Type) (node, error) {
	var all fields
	for f := range t.Fields() {
		n, err := compile(f.Type, holders)
		if err != nil {
			return node{}, fmt.Errorf("%s: %w", f.Name, err)
		}
		if f.Name != "_" {
			all = append(all, field{n, f.Name, string(msgp.AppendString(nil, f.Name)), f.Offset})
		}
	}
	return node{all.pack, all.unpack}, nil
}

func (all fields) pack(dst []byte, p unsafe.Pointer) []byte {
	dst = msgp.AppendMapHeader(dst, uint32(len(all)))
	for i := range all {
		f := &all[i]
		dst = f.pack(append(dst, f.label...), unsafe.Add(p, f.offset))
	}
	return dst
}

func (all fields) unpack(src []byte, p unsafe.Pointer) ([]byte, error) {
	stored, src, err := msgp.ReadMapHeaderBytes(src)
	for i := 0; i < int(stored) && err == nil; i++ {
		var f *field
		if i < len(all) && len(src) > len(all[i].label) && string(src[:len(all[i].label)]) == all[i].label {
			f, src = &all[i], src[len(all[i].label):]
		} else if f, src, err = all.find(src); f == nil {
			continue
		}
		if src, err = f.unpack(src, unsafe.Add(p, f.offset)); err != nil {
			err = fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return src, err
}

// find reads a name, and also skips its value if the struct has no such field.
func (all fields) find(src []byte) (*field, []byte, error) {
	name, src, err := msgp.ReadStringZC(src)
	if err != nil {
		return nil, nil, err
	}
	if i := slices.IndexFunc(all, func(f field) bool { return f.name == string(name) }); i >= 0 {
		return &all[i], src, nil
	}
	src, err = msgp.Skip(src)
	return nil, src, err
}

func pointerTo(t reflect.Type, target node) node {
	return node{
		func(dst []byte, p unsafe.Pointer) []byte {
			if to := *(*unsafe.Pointer)(p); to != nil {
				return target.pack(dst, to)
			}
			return msgp.AppendNil(dst)
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			if msgp.IsNil(src) {
				return src[1:], nil
			}
			*(*unsafe.Pointer)(p) = reflect.New(t).UnsafePointer()
			return target.unpack(src, *(*unsafe.Pointer)(p))
		},
	}
}

// listOf packs an array or a slice.
func listOf(t reflect.Type, element node) node {
	size, length := int(t.Elem().Size()), -1
	if t.Kind() == reflect.Array {
		length = t.Len()
	}
	elements := func(p unsafe.Pointer) (first unsafe.Pointer, count int) {
		if length >= 0 {
			return p, length
		}
		header := *(*[]byte)(p)
		return unsafe.Pointer(unsafe.SliceData(header)), len(header)
	}
	return node{
		func(dst []byte, p unsafe.Pointer) []byte {
			first, count := elements(p)
			dst = msgp.AppendArrayHeader(dst, uint32(count))
			for i := range count {
				dst = element.pack(dst, unsafe.Add(first, i*size))
			}
			return dst
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			stored, src, err := msgp.ReadArrayHeaderBytes(src)
			if length < 0 && stored > 0 && int(stored) <= len(src) {
				// One spare place lets the usual append do without a second allocation.
				list := reflect.NewAt(t, p).Elem()
				list.Grow(int(stored) + 1)
				list.SetLen(int(stored))
			}
			first, count := elements(p)
			if int(stored) > count {
				return nil, fmt.Errorf("%d elements do not fit %s", stored, t)
			}
			for i := 0; i < int(stored) && err == nil; i++ {
				src, err = element.unpack(src, unsafe.Add(first, i*size))
			}
			return src, err
		},
	}
}

func compileMap(t reflect.Type, holders []reflect.Type) (node, error) {
	if holds(t.Key(), reflect.Pointer) {
		return node{}, fmt.Errorf("%s cannot be stored: a key with a pointer would never be found again", t)
	}
	keys, keyErr := compile(t.Key(), holders)
	values, valueErr := compile(t.Elem(), holders)
	return node{
		func(dst []byte, p unsafe.Pointer) []byte {
			m, key, value := reflect.NewAt(t, p).Elem(), reflect.New(t.Key()), reflect.New(t.Elem())
			if m.IsNil() {
				return msgp.AppendNil(dst)
			}
			dst = msgp.AppendMapHeader(dst, uint32(m.Len()))
			for entries := m.MapRange(); entries.Next(); {
				key.Elem().SetIterKey(entries)
				value.Elem().SetIterValue(entries)
				dst = values.pack(keys.pack(dst, key.UnsafePointer()), value.UnsafePointer())
			}
			return dst
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			if msgp.IsNil(src) {
				return src[1:], nil
			}
			stored, src, err := msgp.ReadMapHeaderBytes(src)
			m, key, value := reflect.NewAt(t, p).Elem(), reflect.New(t.Key()), reflect.New(t.Elem())
			m.Set(reflect.MakeMapWithSize(t, min(int(stored), len(src))))
			for ; stored > 0 && err == nil; stored-- {
				key.Elem().SetZero()
				value.Elem().SetZero()
				if src, err = keys.unpack(src, key.UnsafePointer()); err == nil {
					src, err = values.unpack(src, value.UnsafePointer())
				}
				m.SetMapIndex(key.Elem(), value.Elem())
			}
			return src, err
		},
	}, cmp.Or(keyErr, valueErr)
}
