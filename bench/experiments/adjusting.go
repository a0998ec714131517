package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/thalweg-io/thalweg/policy"
)

const (
	deadline = 100 * time.Millisecond
	// A node that has spent its quota would stand still for most of the deadline, if the period were the usual one.
	shortPeriod = 20 * time.Millisecond
	// The peak takes 0.6 of a core, where a node has 0.2.
	peakRate, tupleCost = 800, 750 * time.Microsecond
)

var eightNodes = layout{nodes: 8, cores: 0.2, period: shortPeriod}

// elasticJob leaves the number of tasks to the policy.
func elasticJob(phases schedule) job {
	return job{graph: keyedChain(operator{heavyName, work(tupleCost)}), phases: phases, deadline: deadline}
}

// eachPolicy runs a job under each policy on a new cluster, plots its latency, and hands the run to judge.
func (t *trial) eachPolicy(ctx context.Context, l layout, j job, length time.Duration,
	act func(context.Context, *run) error, judge func(*run) error,
) error {
	for _, j.policy = range t.policies {
		err := t.onSite(ctx, l, func(s *site) error {
			r, err := s.run(ctx, j, length, act)
			if err != nil {
				return err
			}
			t.plotLatency("p99 latency", j.policy, r, delays.p99)
			return judge(r)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) plotTasks(r *run) {
	t.plot("Tasks of the heavy vertex", r.job.policy, r.length, r.tasks)
	if r.job.policy == t.policies[0] {
		t.plot("Tuples a second", "input", r.length, func(s span) float64 {
			return float64(r.job.phases.before(s.to)-r.job.phases.before(s.from)) / s.length().Seconds()
		})
	}
}

// slowedNode cuts the quota of the node that runs the heavy vertex to less than that needs. The vertices have one task
// each, so that only a move can help.
func slowedNode(ctx context.Context, t *trial) error {
	// The stages take 0.2 and 0.18 of a core.
	cluster, slowed := layout{nodes: 4, cores: 0.35, period: shortPeriod}, 0.15
	j := job{phases: constant(400), deadline: deadline, graph: keyedChain(
		operator{heavyName, work(500*time.Microsecond) + ", parallelism: 1"},
		operator{"lighter", work(450*time.Microsecond) + ", parallelism: 1"},
	)}
	before, after := span{2 * time.Second, 7 * time.Second}, span{7 * time.Second, 20 * time.Second}
	var victim string
	slow := func(ctx context.Context, r *run) error {
		if err := r.watch(ctx, after.from); err != nil {
			return err
		}
		victim = r.hostsAt(after.from)[0]
		if err := r.site.Node(victim).Quota.Set(slowed); err != nil {
			return err
		}
		return r.watch(ctx, after.to)
	}
	return t.eachPolicy(ctx, cluster, j, after.to, slow, func(r *run) error {
		stayed := func(s sight) bool { return s.at < after.from || slices.Contains(s.hosts, victim) }
		left := never
		if i := slices.IndexFunc(r.sights, func(s sight) bool { return !stayed(s) }); i >= 0 {
			left = (r.sights[i].at - after.from).Seconds()
		}
		name := r.job.policy
		t.record(name+", p99 before", r.ledger.delays(before).p99(), " ms", atMost(float64(deadline.Milliseconds())))
		t.record(name+", the critical vertex has left the slowed node after", left, " s", atMost(5))
		t.record(name+", the deadline holds again after", r.ledger.recovery(after), " s", atMost(5))
		t.plot(fmt.Sprintf("Moves so far; the node is slowed at %v", after.from), name, r.length,
			func(s span) float64 { return r.movesIn(span{0, s.to}) })
		return nil
	})
}

func stepInRate(ctx context.Context, t *trial) error {
	high, fallen := span{7 * time.Second, 22 * time.Second}, span{22 * time.Second, 47 * time.Second}
	j := elasticJob(schedule{{peakRate / 8, high.from}, {peakRate, high.length()}, {rate: peakRate / 8}})
	return t.eachPolicy(ctx, eightNodes, j, fallen.to, watchThroughout, func(r *run) error {
		name, most := r.job.policy, float64(len(r.hostsAt(high.to)))
		t.record(name+", tasks before the step", float64(len(r.hostsAt(high.from))), "", target{})
		recovery, steps := r.ledger.recovery(high), atMost(2)
		if recovery == never {
			steps = target{} // few steps are no merit then
		}
		t.record(name+", the deadline holds again after", recovery, " s", atMost(5))
		t.record(name+", steps out", r.stepsOut(high), "", steps)
		t.record(name+", tasks at eight times the input", most, "", target{})
		t.record(fmt.Sprintf("%s, tasks %v after it falls", name, fallen.length()), float64(len(r.hostsAt(fallen.to))), "", under(most))
		t.plotTasks(r)
		return nil
	})
}

func tracedRate(ctx context.Context, t *trial) error {
	const warmUp = 8 * time.Second // until the first plan, which rests on no measurement, has been adjusted
	var phases schedule
	for _, share := range t.shares {
		// Every slice of the plot needs a tuple.
		phases = append(phases, phase{max(2, int64(math.Round(share*peakRate))), time.Second})
	}
	phases[0].length += warmUp
	traced := span{warmUp, warmUp + time.Duration(len(t.shares))*time.Second}
	mean := float64(phases.before(traced.to)-phases.before(traced.from)) / traced.length().Seconds()
	t.record("the trace's mean rate, of its peak", 100*mean/peakRate, "%", target{})
	return t.eachPolicy(ctx, eightNodes, elasticJob(phases), traced.to, watchThroughout, func(r *run) error {
		atPeak := r.job
		// This policy takes the fewest tasks that stay under 70% busy. The plan of auto may have more, which would flatter it.
		atPeak.phases, atPeak.policy = constant(peakRate), tdStream
		plan, err := r.site.plan(ctx, atPeak)
		if err != nil {
			return err
		}
		name := r.job.policy
		provisioned := float64(len(slices.DeleteFunc(plan.Tasks, func(task policy.Task) bool { return task.Vertex != heavyName })))
		t.record(name+", tuples within the deadline", 100-r.ledger.delays(traced).late(deadline), "%", atLeast(99))
		t.record(name+", tasks that the peak needs", provisioned, "", target{})
		t.record(name+", task-seconds, of keeping those throughout", 100*r.tasks(traced)/provisioned, "%", atMost(60))
		t.record(name+", moves", r.movesIn(traced), "", target{})
		t.plotTasks(r)
		return nil
	})
}

func steadyLoad(ctx context.Context, t *trial) error {
	const settling = 30 * time.Second
	settled := span{settling, settling + t.steady}
	return t.eachPolicy(ctx, eightNodes, elasticJob(constant(peakRate*3/4)), settled.to, watchThroughout, func(r *run) error {
		name := r.job.policy
		t.record(fmt.Sprintf("%s, moves in the first %v", name, settling), r.movesIn(span{0, settling}), "", target{})
		t.record(fmt.Sprintf("%s, moves in the next %v", name, t.steady), r.movesIn(settled), "", atMost(0))
		t.record(name+", tuples within the deadline", 100-r.ledger.delays(settled).late(deadline), "%", atLeast(99))
		t.plotTasks(r)
		return nil
	})
}
