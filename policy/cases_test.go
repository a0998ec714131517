package policy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// onCluster has a node of two cores for each letter of domains, named n0 and up, with 60 ms between domains.
func onCluster(domains string, demands ...cluster.Demand) Request {
	r := Request{Demands: demands, Samples: cluster.Samples{
		Nodes: map[string]cluster.NodeSample{}, DomainLinks: map[cluster.Link]cluster.LinkSample{},
	}}
	for i, domain := range domains {
		r.Nodes = append(r.Nodes, cluster.Node{Name: fmt.Sprint("n", i), Domain: string(domain), Cores: 2})
		for _, other := range domains {
			if other != domain {
				r.Samples.DomainLinks[cluster.Link{From: string(domain), To: string(other)}] = cluster.LinkSample{RTT: 60 * time.Millisecond}
			}
		}
	}
	return r
}

func sourceAt(rate float64) cluster.Demand {
	return cluster.Demand{Name: "in", Shards: 16, Limit: 16, Hints: cluster.Hints{Rate: rate}}
}

func follower(name string, cost time.Duration, input int) cluster.Demand {
	return cluster.Demand{Name: name, Inputs: []int{input}, Follows: true, Limit: 64, Hints: cluster.Hints{Cost: cost}}
}

func keyed(name string, cost time.Duration, inputs ...int) cluster.Demand {
	return cluster.Demand{Name: name, Inputs: inputs, Shards: 64, Limit: 64, Hints: cluster.Hints{Cost: cost}}
}

func fixedAt(tasks int, d cluster.Demand) cluster.Demand {
	d.Min, d.Max = tasks, tasks
	return d
}

func pinnedTo(node, domain string, d cluster.Demand) cluster.Demand {
	d.Node, d.Domain = node, domain
	return d
}

func planned(t testing.TB, r Request, policy string) Plan {
	t.Helper()
	r.Goals.Policy = policy
	plan, err := Schedule(r)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// placedOn puts each vertex's tasks on the nodes given for it.
func placedOn(r Request, nodes ...[]string) Request {
	r.Placement = nil
	for v, d := range r.Demands {
		layout := cluster.Layout{State: cluster.StateID(v + 1), Owners: make([]uint16, d.Shards), Min: d.Min, Max: d.Max}
		resize(&layout, len(nodes[v]), nil)
		copy(layout.Tasks, nodes[v])
		r.Placement = append(r.Placement, layout)
	}
	return r
}

func on(nodes ...string) []string { return nodes }

// randomCase draws unequal nodes in up to three domains, and a graph with pins, shuffles and fixed parallelism.
// Its tasks take up to about load of the cluster's cores.
func randomCase(seed uint64, nodes, tasks int, load float64) Request {
	random := rand.New(rand.NewPCG(seed, 5))
	between := func(least, most float64) float64 { return least * math.Pow(most/least, random.Float64()) }
	domains := make([]byte, nodes)
	for i := range domains {
		domains[i] = byte('a' + random.IntN(3))
	}
	r := onCluster(string(domains))
	r.Turn = seed
	for _, n := range r.Nodes {
		r.Samples.Nodes[n.Name] = cluster.NodeSample{
			Cores: float64(1 + random.IntN(2)), Speed: between(0.7, 2), FailuresPerDay: between(0.01, 5), Memory: 1 << 30,
		}
	}
	for _, pair := range []string{"ab", "ac", "bc"} {
		link := cluster.LinkSample{RTT: time.Duration(between(1e6, 100e6))}
		r.Samples.DomainLinks[cluster.Link{From: pair[:1], To: pair[1:]}] = link
		r.Samples.DomainLinks[cluster.Link{From: pair[1:], To: pair[:1]}] = link
	}
	const rate = 2000
	each := min(0.6, load*float64(nodes)/float64(tasks))
	for v := 0; tasks > 0; v++ {
		count := min(tasks, 1+random.IntN(2))
		tasks -= count
		d := sourceAt(rate)
		if v > 0 {
			if d = keyed("", 0, random.IntN(v)); random.IntN(2) == 0 {
				d = follower("", 0, d.Inputs[0])
			} else if other := random.IntN(v); other != d.Inputs[0] {
				d.Inputs = append(d.Inputs, other)
			}
		}
		d.Name, d.Hints.Cost = fmt.Sprint("v", v), time.Duration(between(0.1, 1)*each/rate*1e9)
		d.Hints.Bytes, d.Hints.Selectivity = between(20, 2000), between(0.3, 1)/float64(max(1, len(d.Inputs)))
		switch pin := r.Nodes[random.IntN(nodes)]; random.IntN(8) {
		case 0:
			d.Node = pin.Name
		case 1:
			d.Domain = pin.Domain
		}
		r.Demands = append(r.Demands, fixedAt(count, d))
	}
	return r
}
