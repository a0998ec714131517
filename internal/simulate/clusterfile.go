package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/policy"
)

// The limits of a cluster file.
const (
	maxNodes   = 10_000
	maxDomains = 256
	maxCores   = 4096
)

// Cluster is what a cluster file describes.
type Cluster struct {
	// Nodes are sorted by name.
	Nodes   []cluster.Node
	Samples cluster.Samples
	// Domains are in the file's order, and Home stands for the leader's.
	Domains []string
	Home    string
}

// Request asks for a new job to be planned on the cluster.
func (c *Cluster) Request(demands []cluster.Demand, goals cluster.Goals, survive string) policy.Request {
	goals.Home = c.Home
	return policy.Request{
		Nodes: c.Nodes, SpanDomains: policy.SpansDomains(survive, len(c.Domains)),
		Samples: c.Samples, Demands: demands, Goals: goals,
	}
}

type clusterKeys struct {
	Nodes      []nodeKeys `key:"nodes" required:"true" doc:"A list of nodes, each with a name."`
	Links      []linkKeys `key:"links"`
	RoundTrips string     `key:"round_trips"`
	Home       string     `key:"home"`
}

type nodeKeys struct {
	Name           string            `key:"name" required:"true"`
	Count          *int              `key:"count"`
	Domain         string            `key:"domain"`
	Cores          *float64          `key:"cores"`
	Labels         map[string]string `key:"labels"`
	Speed          *float64          `key:"speed"`
	Memory         byteSize          `key:"memory"`
	Bandwidth      bandwidth         `key:"bandwidth"`
	FailuresPerDay *float64          `key:"failures_per_day"`
}

type linkKeys struct {
	From           string       `key:"from" required:"true"`
	To             string       `key:"to" required:"true"`
	RTT            job.Duration `key:"rtt" required:"true" doc:"The round trip, such as 68ms."`
	Bandwidth      bandwidth    `key:"bandwidth"`
	FailuresPerDay *float64     `key:"failures_per_day"`
}

type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if *b = byteSize(n); err != nil || *b <= 0 {
		return &job.KeyError{Cause: fmt.Sprintf("%.80q is not a size", text), Fix: "write it like 512MiB or 2GiB"}
	}
	return nil
}

// bandwidth is in bytes a second.
type bandwidth float64

func (b *bandwidth) UnmarshalText(text []byte) error {
	if *b = bandwidth(bitsPerSecond(string(text)) / 8); *b == 0 {
		return &job.KeyError{Cause: fmt.Sprintf("%.80q is not a bandwidth", text), Fix: "write it like 100Mbit or 1Gbit"}
	}
	return nil
}

// FileError is the problems of a cluster file, a scenario or a job file that one names.
type FileError struct {
	Path     string
	Problems job.Problems
}

func (e FileError) Error() string { return e.Path + ": " + e.Problems.Error() }

// readFile hands a file's text to parse, and names the file in its problems.
func readFile(path string, parse func([]byte) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, job.MaxBytes+1))
	if err != nil {
		return err
	} else if len(text) > job.MaxBytes {
		return fmt.Errorf("%s is larger than %d KiB", path, job.MaxBytes>>10)
	}
	err = parse(text)
	if problems, ok := errors.AsType[job.Problems](err); ok {
		return FileError{path, problems}
	}
	return err
}

// beside resolves a path that is written in a file against that file's folder.
func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// LoadCluster reads a cluster file.
func LoadCluster(path string) (*Cluster, error) {
	var keys clusterKeys
	c := &Cluster{Samples: cluster.Samples{
		Nodes:       map[string]cluster.NodeSample{},
		DomainLinks: map[cluster.Link]cluster.LinkSample{}, NodeLinks: map[cluster.Link]cluster.LinkSample{},
	}}
	return c, readFile(path, func(text []byte) error {
		return job.ParseInto(text, os.LookupEnv, &keys, func(problems *job.Problems) { c.fill(path, keys, problems) })
	})
}

func (c *Cluster) fill(path string, keys clusterKeys, problems *job.Problems) {
	var trace *transport.Shape
	if keys.RoundTrips != "" {
		var err error
		if trace, err = readRoundTrips(beside(path, keys.RoundTrips)); err != nil {
			problems.Add("round_trips", err)
			return
		}
	}
	for i, n := range keys.Nodes {
		problems.Add(fmt.Sprintf("nodes.%d", i), c.addNodes(n, trace.Domains()))
	}
	if len(keys.Nodes) == 0 {
		problems.Note("nodes", "the list is empty", "add a node")
	}
	if len(*problems) > 0 {
		return
	}
	slices.SortFunc(c.Nodes, func(a, b cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	for _, from := range trace.Domains() {
		for _, to := range trace.Domains() {
			c.Samples.DomainLinks[cluster.Link{From: from, To: to}] = cluster.LinkSample{RTT: trace.RoundTrip(from, to)}
		}
	}
	for i, link := range keys.Links {
		problems.Add(fmt.Sprintf("links.%d", i), c.addLink(link))
	}
	if c.Home = cmp.Or(keys.Home, c.Domains[0]); !slices.Contains(c.Domains, c.Home) {
		problems.Note("home", fmt.Sprintf("no node is in domain %q", c.Home), job.Suggest(c.Home, c.Domains))
	}
}

func or[T any](written *T, otherwise T) T {
	if written == nil {
		return otherwise
	}
	return *written
}

// failureRate keeps a written 0 apart from an unknown rate.
func failureRate(written *float64) (float64, error) {
	if written == nil {
		return 0, nil
	} else if *written < 0 || *written > 86400 {
		return 0, &job.KeyError{Key: "failures_per_day", Cause: "must be from 0 to 86400"}
	}
	return max(*written, 1e-12), nil
}

func (c *Cluster) addNodes(n nodeKeys, traced []string) error {
	failures, err := failureRate(n.FailuresPerDay)
	sample := cluster.NodeSample{
		Cores: or(n.Cores, 1), Speed: or(n.Speed, 1), Memory: int64(n.Memory), Bandwidth: float64(n.Bandwidth), FailuresPerDay: failures,
	}
	domains, count := []string{cmp.Or(n.Domain, "default")}, or(n.Count, 1)
	if n.Domain == "*" {
		domains = traced
	}
	switch {
	case err != nil:
		return err
	case n.Name == "":
		return &job.KeyError{Key: "name", Cause: "is empty"}
	case len(domains) == 0:
		return &job.KeyError{Key: "domain", Cause: "* stands for each domain of round_trips", Fix: "add that key"}
	case sample.Cores < 0.01 || sample.Cores > maxCores:
		return &job.KeyError{Key: "cores", Cause: fmt.Sprintf("must be from 0.01 to %d", maxCores)}
	case sample.Speed < 0.001 || sample.Speed > 1000:
		return &job.KeyError{Key: "speed", Cause: "must be from 0.001 to 1000"}
	case count < 1 || count > (maxNodes-len(c.Nodes))/len(domains):
		return &job.KeyError{Key: "count", Cause: fmt.Sprintf("must be at least 1, and a cluster has at most %d nodes", maxNodes)}
	}
	for _, domain := range domains {
		if !slices.Contains(c.Domains, domain) {
			if c.Domains = append(c.Domains, domain); len(c.Domains) > maxDomains {
				return &job.KeyError{Key: "domain", Cause: fmt.Sprintf("a cluster has at most %d domains", maxDomains)}
			}
		}
		for i := range count {
			name := n.Name
			if n.Domain == "*" {
				name = domain + "-" + name
			}
			if n.Count != nil {
				name += fmt.Sprint(i + 1)
			}
			if _, taken := c.Samples.Nodes[name]; taken {
				return &job.KeyError{Key: "name", Cause: fmt.Sprintf("there is a node %s already", name), Fix: "rename one of them"}
			}
			c.Samples.Nodes[name] = sample
			c.Nodes = append(c.Nodes, cluster.Node{
				Name: name, Domain: domain, Labels: n.Labels, Cores: int(math.Ceil(sample.Cores)), Status: cluster.Alive,
			})
		}
	}
	return nil
}

func (c *Cluster) addLink(l linkKeys) error {
	failures, err := failureRate(l.FailuresPerDay)
	if err != nil {
		return err
	}
	links, ends := c.Samples.DomainLinks, c.Domains
	if _, isNode := c.Samples.Nodes[l.From]; isNode && !slices.Contains(ends, l.From) {
		links, ends = c.Samples.NodeLinks, slices.Sorted(maps.Keys(c.Samples.Nodes))
	}
	for _, end := range []job.Entry[string]{{Key: "from", Value: l.From}, {Key: "to", Value: l.To}} {
		if !slices.Contains(ends, end.Value) {
			return &job.KeyError{Key: end.Key, Cause: fmt.Sprintf("a link joins two domains or two nodes, and %q is not one", end.Value),
				Fix: job.Suggest(end.Value, ends[:min(len(ends), 20)])}
		}
	}
	links[cluster.Link{From: l.From, To: l.To}] = cluster.LinkSample{
		RTT: max(time.Duration(l.RTT), 1), Bandwidth: float64(l.Bandwidth), FailuresPerDay: failures,
	}
	return nil
}

// link is what joins two nodes, with the defaults filled in.
func (c *Cluster) link(from, to *cluster.Node) cluster.LinkSample {
	nodes, domains := c.Samples.NodeLinks, c.Samples.DomainLinks
	s := cmp.Or(nodes[cluster.Link{From: from.Name, To: to.Name}], nodes[cluster.Link{From: to.Name, To: from.Name}],
		domains[cluster.Link{From: from.Domain, To: to.Domain}], domains[cluster.Link{From: to.Domain, To: from.Domain}])
	if from.Domain == to.Domain {
		s.RTT = cmp.Or(s.RTT, cluster.DefaultLocalRTT)
	}
	s.RTT, s.Bandwidth = cmp.Or(s.RTT, cluster.DefaultRemoteRTT), cmp.Or(s.Bandwidth, cluster.DefaultBandwidth)
	return s
}
