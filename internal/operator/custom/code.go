// Package custom runs the operators that users write against sdk/operator, and holds what their sources and sinks
// share with them. A call that fails, by error or by panic, changes no state and emits nothing.
package custom

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"strings"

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
