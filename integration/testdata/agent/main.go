// This is the agent that a test builds in a module of its own.
package main

import (
	"github.com/thalweg-io/thalweg/sdk"
	"github.com/thalweg-io/thalweg/sdk/operator"
)

type in struct{ Seq int }

type out struct{ Seq, N, Sum int }

type totals struct{ n, sum int }

type tally struct{}

func (tally) Process(c operator.Context[out], tuple in, state *totals) error {
	state.n, state.sum = state.n+1, state.sum+tuple.Seq
	c.Emit(out{tuple.Seq, state.n, state.sum})
	return nil
}

func main() {
	sdk.Keyed("tally", tally{})
	sdk.Main()
}
