package compile

import (
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
)

func TestWhatAnExecVertexAsksOfThePlanner(t *testing.T) {
	for keys, want := range map[string]struct {
		immovable bool
		most      int
		route     engine.Route
	}{
		"":                        {true, 1, engine.Spread},
		"parallelism: 4":          {true, 4, engine.Spread},
		"key: [seq]":              {true, 0, engine.ByKey},
		"state: false":            {false, 0, engine.Spread},
		"state: true, key: [seq]": {false, 0, engine.ByKey},
	} {
		file, err := job.Parse([]byte("name: j\nsources: {in: {type: generate}}\nsinks: {out: {type: discard, inputs: [x]}}\n"+
			"operators: {x: {type: exec, inputs: [in], command: bolt, "+keys+"}}"), nil)
		if err != nil {
			t.Fatal(err)
		}
		graph, warnings, err := Check(file, connector.Cluster)
		if err != nil {
			t.Fatal(err)
		}
		x := graph.Vertices[1]
		if x.Immovable != want.immovable || x.Max != want.most || x.Edges[0].Route != want.route || (len(warnings) > 0) != want.immovable {
			t.Errorf("%q gave %+v and the warnings %v", keys, x, warnings)
		}
		if !slices.Equal(x.Requires, Abilities(connector.Host{AllowExec: true})) || graph.Vertices[0].Requires != nil {
			t.Errorf("%q requires %q, and its source %q", keys, x.Requires, graph.Vertices[0].Requires)
		}
	}
}
