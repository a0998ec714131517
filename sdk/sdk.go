// Package sdk builds a thalweg binary with types of vertex of your own:
//
//	func main() {
//		sdk.Keyed("fraud", &Fraud{Within: time.Minute})
//		sdk.Main()
//	}
//
// The result has every command of the stock binary, and its job files may say `type: fraud`.
// Package sdk/operator says what to implement, and sdk/sdktest runs an operator in a test.
//
// Types are registered before Main, from one goroutine. Registering panics if the name is taken or the type
// cannot work, so that the mistake shows the first time the binary runs.
package sdk

import (
	"fmt"
	"os"

	"github.com/thalweg-io/thalweg/internal/cli"
	"github.com/thalweg-io/thalweg/internal/compile"
	connectors "github.com/thalweg-io/thalweg/internal/connector/custom"
	"github.com/thalweg-io/thalweg/internal/job"
	operators "github.com/thalweg-io/thalweg/internal/operator/custom"
	"github.com/thalweg-io/thalweg/sdk/operator"
)

// Main runs the command line, and exits.
func Main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

// Stateless registers an operator without state.
func Stateless[In, Out any](name string, defaults operator.Stateless[In, Out]) {
	registrar(job.Operator, name)(operators.Stateless(defaults))
}

// Keyed registers an operator with state. Its vertices name their key with `key`.
func Keyed[In, State, Out any](name string, defaults operator.Keyed[In, State, Out]) {
	registrar(job.Operator, name)(operators.Keyed(defaults))
}

// Source registers a source. Its vertices may set event time with `time`.
func Source[Position, Out any](name string, defaults operator.Source[Position, Out]) {
	registrar(job.Source, name)(connectors.Source(defaults))
}

// Sink registers a sink.
func Sink[In any](name string, defaults operator.Sink[In]) {
	registrar(job.Sink, name)(connectors.Sink(defaults))
}

func registrar(role job.Role, name string) func(compile.Custom, error) {
	return func(custom compile.Custom, err error) {
		if err == nil {
			err = compile.Register(role, name, custom)
		}
		if err != nil {
			panic(fmt.Sprintf("thalweg: registering the %s %q: %v", role, name, err))
		}
	}
}
