package policy

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

const (
	secondsPerDay = 86400
	// Up to this many nodes, each pair has a route of its own. Beyond it, routes join domains.
	mostSites = 64
	// However busy other programs keep a host, its scheduler leaves the agent this part. If not, its speed shows it.
	leastShare = 0.5
)

// terrain is the cluster in the cost model's terms: positions for names, and seconds for every time.
type terrain struct {
	// choosy is set if some hosts are predicted to fail, and the job can do without them.
	choosy bool
	hosts  []host
	index  map[string]int
	// domains are sorted by their round trip from home, and order lists the hosts domain by domain.
	domains []domain
	order   []int
	sites   int
	routes  []route
	// recovery is FTDG's Δt, and commit the time from a barrier to its commit.
	recovery, commit float64
	// power is all the hosts' cores, at speed 1.
	power  float64
	spares [][]spare
}

type domain struct {
	name  string
	hosts []int
}

type host struct {
	cluster.Node
	domain, site int
	// busy is the cores that other work takes, and room those that this job may (FTDG, eq. 1).
	cores, speed, busy, room float64
	// overhead is the part of busy that the job has on any node, whatever its rate.
	overhead float64
	// memory and bandwidth are infinite if unknown.
	memory, memoryUsed, bandwidth float64
	// failures is λ, per second.
	failures      float64
	avoided, full bool
	// even is set if all of the job's sources are evenly paced.
	even bool
	// omen says why the host is predicted to fail, if it is.
	omen string
}

type route struct {
	rtt, bandwidth, failures float64
	// limited is set if the bandwidth is known.
	limited bool
}

func survey(r *Request) *terrain {
	t := &terrain{index: make(map[string]int, len(r.Nodes)), spares: make([][]spare, len(r.Nodes))}
	t.recovery = cmp.Or(r.Measured.Recovery, cluster.DefaultRecovery).Seconds()
	own, overheads := r.ownUsage(), r.overheads()
	usual := lowerMedian(slices.Collect(maps.Values(overheads)))
	even := !slices.ContainsFunc(r.Demands, func(d cluster.Demand) bool { return len(d.Inputs) == 0 && !d.Hints.Even })
	members := map[string][]int{}
	t.hosts = make([]host, len(r.Nodes))
	for i, n := range r.Nodes {
		t.index[n.Name] = i
		t.hosts[i] = t.newHost(r, n, own[n.Name], overheads[n.Name], usual)
		t.hosts[i].even = even
		t.power += t.hosts[i].cores * t.hosts[i].speed
	}
	for i := range r.Nodes {
		at := (i + int(r.Turn%uint64(len(r.Nodes)))) % len(r.Nodes)
		members[r.Nodes[at].Domain] = append(members[r.Nodes[at].Domain], at)
	}
	links := domainLinks(r, t)
	home := r.Goals.Home
	if members[home] == nil {
		home = r.Nodes[0].Domain
	}
	distance := func(name string) float64 {
		if name == home {
			return 0
		}
		return routeOf(lookUp(links, home, name), false).rtt
	}
	sorted := slices.Sorted(maps.Keys(members))
	slices.SortStableFunc(sorted, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	for d, name := range sorted {
		t.domains = append(t.domains, domain{name, members[name]})
		t.order = append(t.order, members[name]...)
		for _, h := range members[name] {
			t.hosts[h].domain, t.hosts[h].site = d, d
		}
	}
	t.connect(r, links)
	t.commit = cmp.Or(r.Measured.Commit.Seconds(), t.guessCommit(r.SpanDomains))
	return t
}

func lowerMedian(values []float64) float64 {
	if slices.Sort(values); len(values) == 0 {
		return 0
	}
	return values[(len(values)-1)/2]
}

// newHost is given the overhead that the job has on the node, and the usual one, which it would bring to any node.
func (t *terrain) newHost(r *Request, n cluster.Node, own cluster.Usage, overhead, usual float64) host {
	s, others := r.Samples.Nodes[n.Name], r.Others[n.Name]
	h := host{
		Node: n, cores: cmp.Or(s.Cores, float64(max(n.Cores, 1))), speed: cmp.Or(s.Speed, 1),
		memory:     cmp.Or(float64(s.Memory), math.Inf(1)),
		memoryUsed: float64(max(others.Memory, s.MemoryUsed-own.Memory)),
		bandwidth:  cmp.Or(s.Bandwidth, math.Inf(1)),
		failures:   cmp.Or(s.FailuresPerDay, cluster.DefaultFailuresPerDay) / secondsPerDay,
		avoided:    r.Avoid[n.Name], full: r.Full[n.Name], omen: Omen(s),
	}
	foreign := max(0, s.CPU-max(s.TaskCPU, own.Cores+others.Cores))
	if h.speed < 1 && s.TaskCPU > 0 {
		foreign = 0 // it is what the speed measures
	}
	h.busy = others.Cores + min(max(foreign+overhead, usual), (1-leastShare)*h.cores)
	h.overhead = min(usual, (1-leastShare)*h.cores)
	h.room = max(0, h.cores*(1-risk(h.failures, t.recovery))-h.busy)
	return h
}

// domainLinks completes the links between domains with the worst that was seen between their nodes.
func domainLinks(r *Request, t *terrain) map[cluster.Link]cluster.LinkSample {
	links := map[cluster.Link]cluster.LinkSample{}
	for ends, s := range r.Samples.NodeLinks {
		from, known := t.index[ends.From]
		to, alsoKnown := t.index[ends.To]
		if !known || !alsoKnown {
			continue
		}
		pair := cluster.Link{From: t.hosts[from].Domain, To: t.hosts[to].Domain}
		worst := links[pair]
		links[pair] = cluster.LinkSample{
			RTT: max(worst.RTT, s.RTT), FailuresPerDay: max(worst.FailuresPerDay, s.FailuresPerDay),
			Bandwidth: min(cmp.Or(worst.Bandwidth, s.Bandwidth), cmp.Or(s.Bandwidth, worst.Bandwidth)),
		}
	}
	maps.Copy(links, r.Samples.DomainLinks)
	return links
}

func lookUp(links map[cluster.Link]cluster.LinkSample, from, to string) cluster.LinkSample {
	return cmp.Or(links[cluster.Link{From: from, To: to}], links[cluster.Link{From: to, To: from}])
}

func routeOf(s cluster.LinkSample, local bool) route {
	rtt := cluster.DefaultRemoteRTT
	if local {
		rtt = cluster.DefaultLocalRTT
	}
	return route{
		rtt: cmp.Or(s.RTT, rtt).Seconds(), bandwidth: cmp.Or(s.Bandwidth, cluster.DefaultBandwidth), limited: s.Bandwidth > 0,
		failures: cmp.Or(s.FailuresPerDay, cluster.DefaultFailuresPerDay) / secondsPerDay,
	}
}

func (t *terrain) connect(r *Request, links map[cluster.Link]cluster.LinkSample) {
	if len(r.Samples.NodeLinks) == 0 || len(t.hosts) > mostSites {
		t.sites = len(t.domains)
		for _, from := range t.domains {
			for _, to := range t.domains {
				t.routes = append(t.routes, routeOf(lookUp(links, from.name, to.name), from.name == to.name))
			}
		}
		return
	}
	t.sites = len(t.hosts)
	for i, from := range r.Nodes {
		t.hosts[i].site = i
		for _, to := range r.Nodes {
			near, far := lookUp(r.Samples.NodeLinks, from.Name, to.Name), lookUp(links, from.Domain, to.Domain)
			near.RTT, near.Bandwidth = cmp.Or(near.RTT, far.RTT), cmp.Or(near.Bandwidth, far.Bandwidth)
			t.routes = append(t.routes, routeOf(near, from.Domain == to.Domain))
		}
	}
}

func (t *terrain) route(from, to int) *route {
	return &t.routes[t.hosts[from].site*t.sites+t.hosts[to].site]
}

// between is the route that joins two domains.
func (t *terrain) between(from, to int) *route {
	return t.route(t.domains[from].hosts[0], t.domains[to].hosts[0])
}

// guessCommit allows for two syncs, a round trip to a copy and one to a second voter, which is in another domain
// if there is one.
func (t *terrain) guessCommit(spanDomains bool) float64 {
	const syncs = 0.005
	nearest := t.between(0, min(1, len(t.domains)-1)).rtt
	if spanDomains {
		return syncs + 2*nearest
	}
	return syncs + nearest + t.between(0, 0).rtt
}

// delay is the failure-aware time for a tuple of some size to cross a route (FTDG, eq. 6).
func (t *terrain) delay(r *route, size float64) float64 {
	return failureAware(r.rtt/2+size/r.bandwidth, r.failures, t.recovery)
}

// hop is the delay between two hosts, which is zero within one.
func (t *terrain) hop(from, to int, size float64) float64 {
	if from == to {
		return 0
	}
	return t.delay(t.route(from, to), size)
}

// pool is the hosts that a vertex may run on, in the terrain's order.
type pool struct {
	hosts []int
	has   []bool
	cores int
	// typical is the host that has the median of what one task can get done.
	typical *host
}

// pool narrows the hosts that a vertex's pins allow to the sound ones, unless that leaves none.
// A wary pool also leaves out those that are predicted to fail; a task that runs on one may still stay.
func (t *terrain) pool(d cluster.Demand, wary bool) *pool {
	p := &pool{has: make([]bool, len(t.hosts))}
	p.hosts = slices.DeleteFunc(slices.Clone(t.order), func(h int) bool { return !allows(d, t.hosts[h].Node) })
	p.hosts = narrow(p.hosts, func(h int) bool { return !t.hosts[h].avoided })
	p.hosts = narrow(p.hosts, func(h int) bool { return !t.hosts[h].full })
	p.hosts = narrow(p.hosts, func(h int) bool { return !wary || t.hosts[h].omen == "" })
	for _, h := range p.hosts {
		p.has[h] = true
		p.cores += int(math.Ceil(t.hosts[h].cores))
	}
	p.typical = &t.hosts[slices.SortedStableFunc(slices.Values(p.hosts), func(a, b int) int {
		return cmp.Compare(t.hosts[a].strength(), t.hosts[b].strength())
	})[len(p.hosts)/2]]
	return p
}

// strength is the work that one task can do on a host, in cores at speed 1.
func (h *host) strength() float64 { return h.speed * min(h.cores, 1) }

// narrow keeps the hosts that pass a test, unless none does.
func narrow(hosts []int, keep func(int) bool) []int {
	if !slices.ContainsFunc(hosts, keep) {
		return hosts
	}
	return slices.DeleteFunc(slices.Clone(hosts), func(h int) bool { return !keep(h) })
}
