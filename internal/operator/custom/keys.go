package custom

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/thalweg-io/thalweg/internal/job"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

// Configure decodes a vertex's keys: those named in own into the struct shared, and the rest into a copy of a user's
// value, which it checks and returns.
func Configure[Code any](v *job.Vertex, defaults Code, shared any, own ...string) (Code, error) {
	ours, theirs := *v, *v
	isOwn := func(e job.Entry[any]) bool { return slices.Contains(own, e.Key) }
	ours.Keys = slices.DeleteFunc(slices.Clone(v.Keys), func(e job.Entry[any]) bool { return !isOwn(e) })
	theirs.Keys = slices.DeleteFunc(slices.Clone(v.Keys), isOwn)
	code := Copy(defaults)
	var keys any = &struct{}{}
	if t := reflect.TypeOf(code); t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct {
		keys = code
	}
	if err := Guard(func() error { return cmp.Or(theirs.Decode(keys), ours.Decode(shared)) }); err != nil {
		return code, err
	}
	// The keys are decoded again, with their secrets, when a task opens.
	if awaitsSecret(reflect.ValueOf(keys)) {
		return code, nil
	}
	return code, check(code)
}

func check(code any) error {
	if checker, checks := code.(api.Checker); checks {
		return Guard(checker.Check)
	}
	return nil
}

// CheckKeys refuses a user's value whose keys could not be filled. The names in own are taken, as in Configure.
func CheckKeys(code any, own ...string) error {
	t := reflect.TypeOf(code)
	switch {
	case t == nil || t.Kind() == reflect.Pointer && reflect.ValueOf(code).IsNil():
		return errors.New("it is nil")
	case t.Kind() == reflect.Struct && t.NumField() > 0:
		return fmt.Errorf("pass a pointer: &%s{}", t.Name())
	case t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct:
		for _, f := range reflect.VisibleFields(t.Elem()) {
			if name := f.Tag.Get("key"); job.IsCommonKey(name) || slices.Contains(own, name) {
				return fmt.Errorf("%s: the vertex has a key %q of its own; give this one another name", f.Name, name)
			} else if name != "" && (!f.IsExported() || !decodable(f.Type)) {
				return fmt.Errorf("%s: a key is an exported string, bool, signed integer, float, duration, "+
					"encoding.TextUnmarshaler, or a slice, pointer or struct of these", f.Name)
			}
		}
	}
	return nil
}

func decodable(t reflect.Type) bool {
	if _, found := reflect.PointerTo(t).MethodByName("UnmarshalText"); found {
		return true
	}
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		return decodable(t.Elem())
	}
	zero := reflect.Zero(t)
	return zero.CanInt() || zero.CanFloat() || slices.Contains([]reflect.Kind{reflect.String, reflect.Bool, reflect.Struct}, t.Kind())
}

// awaitsSecret reports whether a key still holds the stand-in for a secret.
func awaitsSecret(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String:
		return job.IsSecret(v.String())
	case reflect.Pointer:
		return awaitsSecret(v.Elem())
	case reflect.Slice:
		for _, item := range v.Seq2() {
			if awaitsSecret(item) {
				return true
			}
		}
	case reflect.Struct:
		return slices.ContainsFunc(reflect.VisibleFields(v.Type()), func(f reflect.StructField) bool {
			key, err := v.FieldByIndexErr(f.Index)
			return f.Tag.Get("key") != "" && err == nil && awaitsSecret(key)
		})
	}
	return false
}
