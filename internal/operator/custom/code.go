// Package custom runs the operators that users write against sdk/operator, and holds what their sources and sinks
// share with them. A call that fails, by error or by panic, changes no state and emits nothing.
package custom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

// Copy returns a shallow copy of what a pointer points to. Any other value is a copy already.
func Copy[Code any](code Code) Code {
	value := reflect.ValueOf(code)
	if value.Kind() != reflect.Pointer {
		return code
	}
	fresh := reflect.New(value.Type().Elem())
	fresh.Elem().Set(value.Elem())
	return fresh.Interface().(Code)
}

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
	return code, check(code)
}

func check(code any) error {
	if checker, checks := code.(api.Checker); checks {
		return Guard(checker.Check)
	}
	return nil
}

// CheckKeys refuses a user's value whose keys could not be filled.
func CheckKeys(code any) error {
	t := reflect.TypeOf(code)
	switch {
	case t == nil || t.Kind() == reflect.Pointer && reflect.ValueOf(code).IsNil():
		return errors.New("it is nil")
	case t.Kind() == reflect.Struct && t.NumField() > 0:
		return fmt.Errorf("pass a pointer: &%s{}", t.Name())
	case t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct:
		for _, f := range reflect.VisibleFields(t.Elem()) {
			if f.Tag.Get("key") != "" && (!f.IsExported() || !decodable(f.Type)) {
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

// Guard calls a user's code, and turns its panic into an error.
func Guard(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = panicError(cause)
		}
	}()
	return call()
}

// panicError describes a panic from within the function that recovered it, while its place is still on the stack.
func panicError(cause any) error {
	if cause == any(state.ErrTableFull) {
		panic(cause)
	}
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		frame, more := frames.Next()
		ours := strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/")
		if !ours || !more {
			return fmt.Errorf("panic: %v (%s:%d)", cause, frame.File[strings.LastIndexByte(frame.File, '/')+1:], frame.Line)
		}
	}
}

// Retrier repeats the calls that fail.
type Retrier struct {
	Context context.Context
	Tries   int
	// Persist is as in operator.Env.
	Persist func(step func() error) error
}

func isOutage(err error) bool {
	return errors.As(err, new(api.Outage)) || errors.As(err, new(*api.Outage))
}

// Insist takes the result of a first call. It repeats the call through any outage, and otherwise until it works or
// has used up the tries, and returns the last result.
func (r Retrier) Insist(err error, call func() error) error {
	for tried := 1; err != nil && r.Context.Err() == nil; {
		if isOutage(err) {
			_ = r.Persist(func() error {
				if err = call(); isOutage(err) {
					return err
				}
				return nil
			})
		} else if tried++; tried <= r.Tries {
			err = call()
		} else {
			break
		}
	}
	return err
}

// Do makes a guarded call, and insists on it.
func (r Retrier) Do(call func() error) error {
	return r.Insist(Guard(call), func() error { return Guard(call) })
}

// Open prepares a task's copy of a user's value.
func (r Retrier) Open(code any, task api.Task) error {
	if opener, opens := code.(api.Opener); opens {
		r.Tries = 1
		return r.Do(func() error { return opener.Open(r.Context, task) })
	}
	return nil
}

// Close ends a task's copy of a user's value.
func Close(code any) error {
	if closer, closes := code.(io.Closer); closes {
		return Guard(closer.Close)
	}
	return nil
}
