package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// topGraphs are FTDG's figures 1 and 2.
var topGraphs = []struct {
	name  string
	tasks [4]int
}{{"linear", [4]int{1, 1, 1, 1}}, {"parallel", [4]int{4, 3, 3, 1}}}

// topCost takes 0.72 of a core at the highest rate, which is too much for one node.
const topCost = 144 * time.Microsecond

// topLoads have the mean response times, in milliseconds, that FTDG reports. The lowest rate fits on one node whatever
// a tuple costs, so it also runs as the paper's job does, with no work added.
var topLoads = []struct {
	rate     int64
	cost     time.Duration
	measured span
	want     target
}{
	{100, 0, lightSpan, atMost(0.282)}, {100, topCost, lightSpan, target{}},
	{2000, topCost, lightSpan, atMost(0.323)}, {5000, topCost, pacedSpan, atMost(0.378)},
}

// lightSpan is for a job that no policy will adjust.
var lightSpan = span{time.Second, 5 * time.Second}

func topResponse(ctx context.Context, t *trial) error {
	return t.onSite(ctx, layout{nodes: 2, cores: 0.7, apart: true}, func(s *site) error {
		for _, policy := range t.policies {
			for _, g := range topGraphs {
				for _, load := range topLoads {
					r, err := s.run(ctx, job{graph: topN(load.cost, g.tasks), policy: policy, phases: constant(load.rate)}, load.measured.to, nil)
					if err != nil {
						return err
					}
					line, all := fmt.Sprintf("%s at %d/s", g.name, load.rate), r.ledger.delays(load.measured)
					if load.cost == 0 {
						line += " with no work"
					}
					t.logf("p50 %.3f ms, p99 %.3f ms", all.p50(), all.p99())
					t.record(policy+", "+line+", mean response", all.mean(), " ms", load.want)
					t.plotLatency("Mean response under "+policy, line, r, delays.mean)
				}
			}
		}
		return nil
	})
}

const (
	failureRate = 0.1 // of each node in a second, as in the paper
	downtime    = 500 * time.Millisecond
)

// upset is a node being killed, or started again.
type upset struct {
	at   time.Duration
	node int
	kill bool
}

// drawFailures gives each node's Poisson failures, and their repairs, in order of time.
func drawFailures(seed uint64, nodes int, during span) (upsets []upset) {
	random := rand.New(rand.NewPCG(seed, 0))
	uptime := func() time.Duration { return time.Duration(random.ExpFloat64() / failureRate * float64(time.Second)) }
	for node := range nodes {
		for at := during.from + uptime(); at+downtime < during.to; at += downtime + uptime() {
			upsets = append(upsets, upset{at, node, true}, upset{at + downtime, node, false})
		}
	}
	slices.SortFunc(upsets, func(a, b upset) int { return cmp.Compare(a.at, b.at) })
	return upsets
}

// topUnderFailures gives each policy a new cluster, with no failures on record, and the same ones to come.
func topUnderFailures(ctx context.Context, t *trial) error {
	// This takes 0.42 of a core.
	const rate, cost, deadline = 500, 840 * time.Microsecond, 20 * time.Millisecond
	cluster, measured := layout{nodes: 12, cores: 0.4}, span{2 * time.Second, 42 * time.Second}
	upsets := drawFailures(t.seed, cluster.nodes, measured)
	t.record("nodes killed in each run", float64(len(upsets)/2), "", target{})
	for _, g := range topGraphs {
		var baseline target
		for _, policy := range t.policies {
			j := job{graph: topN(cost, g.tasks), policy: policy, phases: constant(rate), deadline: deadline}
			err := t.onSite(ctx, cluster, func(s *site) error {
				r, err := s.run(ctx, j, measured.to, func(ctx context.Context, r *run) error { return r.suffer(ctx, upsets) })
				if err != nil {
					return err
				}
				late := r.ledger.delays(measured).late(deadline)
				t.record(fmt.Sprintf("%s, %s, deadlines missed", policy, g.name), late, "%", baseline)
				t.plotLatency("p99 response, "+g.name, policy, r, delays.p99)
				if policy == roundRobin {
					baseline = under(late)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) suffer(ctx context.Context, upsets []upset) error {
	for _, u := range upsets {
		if err := r.sleepUntil(ctx, u.at); err != nil {
			return err
		}
		if node := r.site.Nodes[u.node]; u.kill {
			r.site.trial.logf("%s at %.1f s, %s is killed", r.job.policy, u.at.Seconds(), node.Name)
			node.Kill()
		} else if err := node.Start(); err != nil {
			return err
		}
	}
	if err := r.sleepUntil(ctx, r.length); err != nil {
		return err
	}
	// Only a running job ends with a last epoch, which the audit needs.
	return r.awaitRunning(ctx)
}
