package job

import (
	"encoding"
	"reflect"
	"time"
)

// Form is the way that a value is written.
type Form string

// The forms, as the manual names them.
const (
	AnyForm      Form = "any value"
	TextForm     Form = "text"
	BoolForm     Form = "true or false"
	WholeForm    Form = "whole number"
	NumberForm   Form = "number"
	DurationForm Form = "duration"
	ListForm     Form = "list"
	// MappingForm has keys of the user's choice, and KeysForm fixed ones.
	MappingForm Form = "mapping"
	KeysForm    Form = "keys"
)

// Shape describes what decoding accepts for a Go type, for the schema and the manual.
type Shape struct {
	Form Form
	// Item is that of a list's items or a mapping's values.
	Item *Shape
	Keys []Key
	// OrText is set if text may stand for all the Keys, and OrSecret if {secret: NAME} may stand for text.
	OrText, OrSecret bool
}

// Key is one fixed key.
type Key struct {
	Name, Doc string
	Required  bool
	Shape
}

// TopShape describes a job file's own keys.
func TopShape() Shape { return outside.shape(reflect.TypeFor[topKeys]()) }

// CommonShape describes the keys that every vertex has.
func CommonShape() Shape { return outside.shape(reflect.TypeFor[commonKeys]()) }

// BoundsShape describes a parallelism that is not a number.
func BoundsShape() Shape { return outside.shape(reflect.TypeFor[Parallelism]()) }

// ConfigShape describes the keys that Decode fills a vertex's config from.
func ConfigShape(role Role, config reflect.Type) Shape {
	return decoding{ofVertex: true, anywhere: role != Operator}.shape(config)
}

// shape has a case for each one of decode.
func (d decoding) shape(t reflect.Type) Shape {
	item := func(t reflect.Type) *Shape { return new(d.shape(t)) }
	switch reflect.New(t).Interface().(type) {
	case *any:
		return Shape{Form: AnyForm}
	case *Duration, *time.Duration:
		return Shape{Form: DurationForm}
	case interface{ decode(any, decoding) error }:
		return Shape{Form: MappingForm, Item: item(t.Elem().Field(1).Type)}
	case encoding.TextUnmarshaler:
		if t.Kind() != reflect.Struct || len(keyFields(t)) == 0 {
			return Shape{Form: TextForm}
		}
		return Shape{Form: KeysForm, Keys: d.keysOf(t), OrText: true}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return d.shape(t.Elem())
	case reflect.Struct:
		return Shape{Form: KeysForm, Keys: d.keysOf(t)}
	case reflect.Slice:
		return Shape{Form: ListForm, Item: item(t.Elem())}
	case reflect.String:
		return Shape{Form: TextForm, OrSecret: d.takesSecrets()}
	case reflect.Bool:
		return Shape{Form: BoolForm}
	case reflect.Float32, reflect.Float64:
		return Shape{Form: NumberForm}
	}
	return Shape{Form: WholeForm}
}

func (d decoding) keysOf(t reflect.Type) (keys []Key) {
	for _, field := range keyFields(t) {
		keys = append(keys, Key{
			Name: field.Tag.Get("key"), Doc: field.Tag.Get("doc"), Required: field.Tag.Get("required") == "true",
			Shape: d.below(field).shape(field.Type),
		})
	}
	return keys
}
