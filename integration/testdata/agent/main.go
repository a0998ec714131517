// This is the agent that a test builds in a module of its own.
package main

import (
	"errors"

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

// picky fails one number, and is careless with its token.
type picky struct {
	Refuse int    `key:"refuse"`
	Token  string `key:"token" secret:"true"`
}

func (p *picky) Process(o operator.Output[out], tuple out) error {
	if tuple.Seq == p.Refuse {
		return errors.New("refused with " + p.Token)
	}
	o.Emit(out{tuple.Seq, tuple.N, len(p.Token)})
	return nil
}

func main() {
	sdk.Stateless("picky", &picky{})
	sdk.Keyed("tally", tally{})
	sdk.Main()
}
