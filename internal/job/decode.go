package job

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Decode fills the struct that config points to from the vertex's own keys, by its fields' `key` and `required` tags.
// Fields whose key is absent keep their value. A {secret: NAME} becomes its StandIn. An error is a *KeyError.
func (v *Vertex) Decode(config any) error {
	d := decoding{confidant: v.confidant, ofVertex: true, anywhere: v.Role != Operator}
	return first(d.decodeStruct(v.Keys, reflect.ValueOf(config).Elem(), commonNames))
}

func first(errs []error) error {
	if len(errs) == 0 {
		return nil
	}
	return errs[0]
}

func keyFields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Tag.Get("key") == "" })
}

func keyNames(t reflect.Type) (names []string) {
	for _, field := range keyFields(t) {
		names = append(names, field.Tag.Get("key"))
	}
	return names
}

// decodeStruct also suggests the names in others for an unknown key.
func (d decoding) decodeStruct(keys Mapping[any], target reflect.Value, others []string) (errs []error) {
	fields, names := keyFields(target.Type()), keyNames(target.Type())
	for _, entry := range keys {
		if i := slices.Index(names, entry.Key); i < 0 {
			errs = append(errs, unknownKey(entry, slices.Concat(names, others)))
		} else if err := d.below(fields[i]).decode(entry.Value, target.FieldByIndex(fields[i].Index)); err != nil {
			errs = append(errs, Blame(entry.Key, err))
		}
	}
	for i, field := range fields {
		if len(errs) == 0 && field.Tag.Get("required") == "true" && keys.Get(names[i]) == nil {
			fix := "add it"
			if doc := field.Tag.Get("doc"); doc != "" {
				fix += ": " + strings.ToLower(doc[:1]) + strings.TrimSuffix(doc[1:], ".")
			}
			errs = append(errs, &KeyError{Cause: fmt.Sprintf("the key %q is missing", names[i]), Fix: fix})
		}
	}
	return errs
}

const commaFix = "inside { }, put a value that has a comma in quotes, and a space after each colon"

func unknownKey(entry Entry[any], names []string) error {
	fix := Suggest(entry.Key, names)
	if entry.Value == nil && strings.ContainsAny(entry.Key, "):\"'") {
		fix = commaFix
	}
	return &KeyError{Key: entry.Key, Cause: fmt.Sprintf("unknown key %q", entry.Key), Fix: fix}
}

// textOf spells a scalar. Numbers and bools are read from their text, so that a variable may stand for one.
func textOf(value any) (string, bool) {
	switch value.(type) {
	case nil, []any, Mapping[any]:
		return "", false
	}
	return fmt.Sprint(value), true
}

func listOf(value any) []any {
	if list, ok := value.([]any); ok {
		return list
	}
	return []any{value}
}

func mismatch(value any, wanted string) error {
	text, _ := textOf(value)
	found, fix := fmt.Sprintf("%.80q", text), ""
	switch value.(type) {
	case nil:
		found, fix = "no value", "give one or remove the key; null as text needs quotes"
	case []any:
		found = "a list"
	case Mapping[any]:
		found = "a mapping"
	}
	if wanted == "text" && value != nil {
		fix = "put text that starts with [ or { in quotes"
	}
	return &KeyError{Cause: fmt.Sprintf("expected %s, found %s", wanted, found), Fix: fix}
}

func (d decoding) decode(value any, target reflect.Value) (err error) {
	switch t := target.Addr().Interface().(type) {
	case *any:
		if *t = value; d.takesSecrets() {
			*t, err = eachLeaf(value, d.text)
		}
		return err
	case *Duration:
		return t.decode(value)
	case *time.Duration:
		return (*Duration)(t).decode(value)
	case interface{ decode(any, decoding) error }:
		return t.decode(value, d)
	case encoding.TextUnmarshaler:
		if text, ok := textOf(value); ok {
			return t.UnmarshalText([]byte(text))
		} else if target.Kind() != reflect.Struct || len(keyFields(target.Type())) == 0 {
			return mismatch(value, "text")
		}
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return d.decode(value, target.Elem())
	case reflect.Struct:
		if keys, ok := value.(Mapping[any]); ok {
			return first(d.decodeStruct(keys, target, nil))
		}
		return mismatch(value, "a mapping of "+strings.Join(keyNames(target.Type()), ", "))
	case reflect.Slice:
		list := listOf(value)
		if _, isMapping := value.(Mapping[any]); isMapping && !isReference(value) || value == nil {
			return mismatch(value, "a list")
		}
		target.Set(reflect.MakeSlice(target.Type(), len(list), len(list)))
		for i, item := range list {
			if err := d.decode(item, target.Index(i)); err != nil {
				return Blame(strconv.Itoa(i), err)
			}
		}
		return nil
	case reflect.String:
		if value, err = d.text(value); err != nil {
			return err
		}
	}
	return decodeScalar(value, target)
}

func decodeScalar(value any, target reflect.Value) error {
	text, isScalar := textOf(value)
	digits := strings.ReplaceAll(text, "_", "")
	number, err := strconv.ParseFloat(digits, 64)
	isNumber := err == nil && !math.IsInf(number, 0) && !math.IsNaN(number)
	switch {
	case target.Kind() == reflect.String:
		if !isScalar {
			return mismatch(value, "text")
		}
		target.SetString(text)
	case target.Kind() == reflect.Bool:
		if text != "true" && text != "false" {
			return mismatch(value, "true or false")
		}
		target.SetBool(text == "true")
	case target.CanFloat():
		if !isNumber {
			return mismatch(value, "a number")
		}
		target.SetFloat(number)
	default:
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil && isNumber && number == math.Trunc(number) && math.Abs(number) < 1<<53 {
			n, err = int64(number), nil
		}
		if err != nil || target.OverflowInt(n) {
			return mismatch(value, fmt.Sprintf("a whole number of at most %d bits", target.Type().Bits()))
		}
		target.SetInt(n)
	}
	return nil
}

// Get returns a key's value, or the zero value.
func (m Mapping[V]) Get(key string) (value V) {
	for _, entry := range m {
		if entry.Key == key {
			return entry.Value
		}
	}
	return value
}

func (m *Mapping[V]) decode(value any, d decoding) error {
	keys, ok := value.(Mapping[any])
	if !ok {
		return mismatch(value, "a mapping")
	}
	*m = make(Mapping[V], len(keys))
	for i, entry := range keys {
		if entry.Value == nil && strings.ContainsAny(entry.Key, "):\"'") {
			return &KeyError{Key: entry.Key, Cause: "has no value", Fix: commaFix}
		}
		(*m)[i].Key = entry.Key
		if err := d.decode(entry.Value, reflect.ValueOf(&(*m)[i].Value).Elem()); err != nil {
			return Blame(entry.Key, err)
		}
	}
	return nil
}
