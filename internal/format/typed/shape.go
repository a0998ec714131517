// Package typed turns the rows of a batch into Go structs, and structs into rows. A type is examined once, and its
// fields are then reached by offset. Only nested values go through reflection, in encoding/json.
package typed

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Shape lists the fields of a struct.
type Shape[T any] struct{ fields []field }

type field struct {
	cell
	name   string
	offset uintptr
}

// ShapeOf examines a struct.
func ShapeOf[T any]() (Shape[T], error) {
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Struct {
		return Shape[T]{}, fmt.Errorf("a tuple is a struct, and %s is not", t)
	}
	var s Shape[T]
	err := s.add(t, 0)
	if err == nil && len(s.fields) == 0 && t.NumField() > 0 {
		err = fmt.Errorf("%s has no exported field", t)
	}
	return s, err
}

func (s *Shape[T]) add(t reflect.Type, offset uintptr) error {
	for f := range t.Fields() {
		tagged, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		name := cmp.Or(tagged, snakeCase(f.Name))
		switch kind := f.Type.Kind(); {
		case f.Anonymous && tagged == "" && kind == reflect.Struct && !spellsItself(f.Type):
			if err := s.add(f.Type, offset+f.Offset); err != nil {
				return err
			}
		case !f.IsExported() || tagged == "-":
		case kind == reflect.Func || kind == reflect.Chan || kind == reflect.Complex64 || kind == reflect.Complex128:
			return fmt.Errorf("%s.%s: a tuple cannot hold a %s", t, f.Name, f.Type)
		case slices.Contains(s.Names(), name) || tuple.IsHidden(name):
			return fmt.Errorf("%s.%s: the name %q is taken", t, f.Name, name)
		default:
			s.fields = append(s.fields, field{cellOf(f.Type), name, offset + f.Offset})
		}
	}
	return nil
}

var (
	afterInitials = regexp.MustCompile(`(\p{Lu})(\p{Lu}\p{Ll}{2})`)
	afterWord     = regexp.MustCompile(`([\p{Ll}\d])(\p{Lu})`)
)

// snakeCase turns CardID into card_id, and HTTPStatus into http_status.
func snakeCase(name string) string {
	return strings.ToLower(afterWord.ReplaceAllString(afterInitials.ReplaceAllString(name, "${1}_$2"), "${1}_$2"))
}

// Names lists the tuple's fields.
func (s Shape[T]) Names() (names []string) {
	for _, f := range s.fields {
		names = append(names, f.name)
	}
	return names
}

// Stream describes what a Writer makes: every field, and then the event time if it is stamped.
func (s Shape[T]) Stream(stamped bool) tuple.Stream {
	stream := tuple.Stream{Fields: s.Names()}
	for _, f := range s.fields {
		stream.Schema = append(stream.Schema, tuple.Field{Name: f.name, Kind: f.kind, Written: true})
	}
	if stamped {
		stream.Schema = append(stream.Schema, tuple.Field{Name: tuple.EventTime, Kind: tuple.Time})
	}
	return stream
}
