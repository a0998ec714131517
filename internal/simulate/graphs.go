package simulate

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/job"
)

// graphKeys names a file of graphs without costs, and the ranges that their costs are drawn from.
type graphKeys struct {
	Path        string         `key:"path" required:"true"`
	Rate        []float64      `key:"rate" required:"true" doc:"Tuples a second at a source, or a range of them."`
	Cost        []job.Duration `key:"cost" required:"true" doc:"CPU time for a tuple, or a range of it."`
	Selectivity []float64      `key:"selectivity"`
	Bytes       []float64      `key:"bytes"`
	Parallelism []int          `key:"parallelism"`
	Pinned      bool           `key:"pinned"`
}

type shape struct {
	Operators []struct{ Name string }
	Edges     []struct{ From, To, Grouping string }
}

const drawnShards = 64

func checkRange[T int | float64 | job.Duration](key string, bounds []T, most T) error {
	if len(bounds) > 2 || !slices.IsSorted(bounds) || slices.ContainsFunc(bounds, func(x T) bool { return x <= 0 || x > most }) {
		return &job.KeyError{Key: key, Cause: fmt.Sprintf("must be one value or [least, most], above 0 and up to %v", most)}
	}
	return nil
}

func (k *graphKeys) check() error {
	for _, err := range []error{
		checkRange("rate", k.Rate, 1e9), checkRange("cost", k.Cost, job.Duration(time.Hour)), checkRange("selectivity", k.Selectivity, 100),
		checkRange("bytes", k.Bytes, 1e9), checkRange("parallelism", k.Parallelism, drawnShards),
	} {
		if err != nil {
			return err
		}
	}
	if len(k.Rate) == 0 {
		return &job.KeyError{Key: "rate", Cause: "the list is empty"}
	}
	return nil
}

// within draws from a range so that each doubling is as likely as any other. No range gives 0.
func within[T float64 | job.Duration](random *rand.Rand, bounds []T) T {
	if len(bounds) == 0 {
		return 0
	}
	return T(float64(bounds[0]) * math.Pow(float64(bounds[len(bounds)-1])/float64(bounds[0]), random.Float64()))
}

func (k *graphKeys) draw(path string, c *Cluster, random *rand.Rand) (programs []*program, err error) {
	var shapes map[string]shape
	if err := readJSON(path, &shapes); err != nil {
		return nil, err
	}
	if len(shapes) == 0 {
		return nil, fmt.Errorf("%s holds no graph", path)
	}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		demands, err := shapes[name].demands()
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", path, name, err)
		}
		origin, destination := c.Domains[random.IntN(len(c.Domains))], c.Domains[random.IntN(len(c.Domains))]
		for v := range demands {
			d := &demands[v]
			d.Hints = cluster.Hints{Cost: time.Duration(within(random, k.Cost)), Selectivity: within(random, k.Selectivity),
				Bytes: within(random, k.Bytes)}
			if p := k.Parallelism; len(p) > 0 {
				d.Min = min(p[0]+random.IntN(p[len(p)-1]-p[0]+1), d.Limit)
				d.Max = d.Min
			}
			if len(d.Inputs) == 0 {
				d.Hints.Rate, d.Hints.Selectivity = within(random, k.Rate), 1
			}
			if k.Pinned && len(d.Inputs) == 0 {
				d.Domain = origin
			} else if k.Pinned && d.IsSink {
				d.Domain = destination
			}
		}
		programs = append(programs, &program{name: name, demands: demands})
	}
	return programs, nil
}

// demands reads Storm's groupings as this engine would run them: shuffle as an unkeyed edge, global as a vertex with
// one shard, and the rest as keyed edges.
func (s shape) demands() ([]cluster.Demand, error) {
	if len(s.Operators) == 0 || len(s.Operators) > job.MaxVertices {
		return nil, fmt.Errorf("a graph has from 1 to %d operators", job.MaxVertices)
	}
	demands, position := make([]cluster.Demand, len(s.Operators)), map[string]int{}
	for v, op := range s.Operators {
		demands[v], position[op.Name] = cluster.Demand{Name: op.Name, Shards: drawnShards, Limit: drawnShards, IsSink: true}, v
	}
	for _, e := range s.Edges {
		from, known := position[e.From]
		to, alsoKnown := position[e.To]
		if !known || !alsoKnown || from >= to {
			return nil, fmt.Errorf("the edge from %q to %q must lead from one operator to a later one", e.From, e.To)
		}
		d := &demands[to]
		d.Inputs, d.Feeds = append(d.Inputs, from), append(d.Feeds, cluster.Feed{Shuffled: e.Grouping != "shuffle"})
		d.Follows, demands[from].IsSink = len(d.Inputs) == 1 && !d.Feeds[0].Shuffled, false
		if e.Grouping == "global" {
			d.Shards, d.Limit = 1, 1
		}
	}
	for v, d := range demands {
		if len(d.Inputs) > 0 && !slices.ContainsFunc(d.Feeds, func(f cluster.Feed) bool { return f.Shuffled }) {
			demands[v].Shards = 0
		}
	}
	return demands, nil
}
