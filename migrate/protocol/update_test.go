package protocol_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

type demands = []cluster.Demand

func keyed(name, was, signature string, values ...string) cluster.Demand {
	return cluster.Demand{Name: name, Was: was, Shards: 4, Signature: signature, Values: values}
}

func output(name string) cluster.Demand {
	return cluster.Demand{Name: name, Shards: 1, Signature: "file", IsSink: true}
}

func TestTheRulesOfAnUpdate(t *testing.T) {
	sum, stateless := keyed("sum", "", "by user", "total"), cluster.Demand{Name: "filter"}
	for name, c := range map[string]struct {
		old, updated demands
		drop         []string
		phase        protocol.Phase
		settled      bool
		want         string
	}{
		"nothing changes": {old: demands{sum}, updated: demands{sum}, want: "keep sum, states [1]"},
		"a stateless vertex goes": {
			old: demands{stateless, sum}, updated: demands{sum}, want: "keep sum, states [2]",
		},
		"a value is added": {
			old: demands{sum}, updated: demands{keyed("sum", "", "by user", "most", "total")}, want: "keep sum, states [1]",
		},
		"a value goes": {
			old: demands{sum}, updated: demands{keyed("sum", "", "by user")}, want: "its value total has changed or is gone",
		},
		"the key changes": {
			old: demands{sum}, updated: demands{keyed("sum", "", "by page", "total")}, want: "--drop-state sum allows it",
		},
		"the key changes, as allowed": {
			old: demands{sum}, updated: demands{keyed("sum", "", "by page", "total")}, drop: []string{"sum"},
			want: "drop sum, new sum, states [2]",
		},
		"good state is dropped, as asked": {
			old: demands{sum}, updated: demands{sum}, drop: []string{"sum"}, want: "drop sum, new sum, states [2]",
		},
		"a misspelt drop": {old: demands{sum}, updated: demands{sum}, drop: []string{"sun"}, want: "no such vertex"},
		"a rename without was": {
			old: demands{sum}, updated: demands{keyed("all", "", "by user", "total")}, want: "say so with `was`",
		},
		"a rename": {
			old: demands{sum}, updated: demands{keyed("all", "sum", "by user", "total")}, want: "keep all, states [1]",
		},
		"a rename whose old name is reused": {
			old: demands{sum}, updated: demands{sum, keyed("all", "sum", "by user", "total")},
			want: "new sum, keep all, states [2 1]",
		},
		"that same file again": {
			old:     demands{sum, keyed("all", "sum", "by user", "total")},
			updated: demands{sum, keyed("all", "sum", "by user", "total")}, want: "keep sum, keep all, states [1 2]",
		},
		"a rename onto a vertex with state": {
			old: demands{sum, keyed("all", "", "by user", "total")}, updated: demands{keyed("all", "sum", "by user", "total")},
			want: "--drop-state all allows it",
		},
		"that rename, as allowed": {
			old: demands{sum, keyed("all", "", "by user", "total")}, updated: demands{keyed("all", "sum", "by user", "total")},
			drop: []string{"all"}, want: "keep all, drop all, states [1]",
		},
		"a running sink goes": {
			old: demands{output("a")}, updated: demands{output("b")}, want: "new b, states [2], flush",
		},
		"a sink goes after a clean pause": {
			old: demands{output("a")}, updated: demands{output("b")}, phase: protocol.Paused, settled: true,
			want: "new b, states [2]",
		},
		"a sink goes that may have output left": {
			old: demands{output("a")}, updated: demands{output("b")}, phase: protocol.Paused, want: "--drop-state a allows it",
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := &protocol.Job{Phase: protocol.Running, Settled: c.settled, Committed: cluster.Point{Attempt: 1, Epoch: 1}}
			if c.phase != "" {
				j.Phase = c.phase
			}
			for j.Run.Program.Demands = c.old; int(j.States) < len(c.old); {
				j.States++
				j.Run.Placement = append(j.Run.Placement, cluster.Layout{State: j.States})
			}
			if got := outcome(j.Inherit(c.updated, c.drop)); !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func outcome(heir protocol.Inheritance, err error) (text string) {
	if err != nil {
		return err.Error()
	}
	for _, fate := range heir.Fates {
		text += fate.Action + " " + fate.Vertex + ", "
	}
	var states []cluster.StateID
	for _, layout := range heir.Placement {
		states = append(states, layout.State)
	}
	if text += fmt.Sprint("states ", states); heir.DropsSink {
		text += ", flush"
	}
	return text
}
