package main

import (
	"context"
	"fmt"
	"time"
)

const domainCount = 4

// A paced job's words take 0.42 of a core, which is too much for one of its nodes. Flat out, every node is full, so
// together they must leave some of two cores free.
const (
	pacedCores, sentenceRate, pacedCost = 0.4, 400, 210 * time.Microsecond
	flatOutCores, flatOutCost           = 0.12, 360 * time.Microsecond
)

var (
	pacedSpan   = span{7 * time.Second, 11 * time.Second} // after a policy's first adjustment
	flatOutSpan = span{3 * time.Second, 7 * time.Second}
)

// The targets are multiples of round-robin's figures.
var (
	latencyMargins    = map[string]target{tdStream: atMost(0.43), auto: atMost(0.2)}
	throughputMargins = map[string]target{tdStream: atLeast(1.4), auto: atLeast(2)}
)

// fourDomains is the cluster of Td-Stream's experiment.
func (t *trial) fourDomains(rtt string, cores float64) layout {
	return layout{nodes: 12, cores: cores, domains: t.domains, rtt: rtt, bandwidth: "100Mbit"}
}

func wordCountInRegions(ctx context.Context, t *trial) error { return compareWordCounts(ctx, t, t.rtt) }
func wordCountAt10ms(ctx context.Context, t *trial) error    { return compareWordCounts(ctx, t, "10ms") }

// compareWordCounts runs every policy on one cluster, so that all have the same home domain.
func compareWordCounts(ctx context.Context, t *trial, rtt string) error {
	err := t.onSite(ctx, t.fourDomains(rtt, pacedCores), func(s *site) error {
		return t.compare("mean latency", latencyMargins, func(policy string) (float64, error) {
			return s.pacedLatency(ctx, t.pacedWordCount(policy), policy == auto)
		})
	})
	if err != nil {
		return err
	}
	return t.onSite(ctx, t.fourDomains(rtt, flatOutCores), func(s *site) error {
		if err := s.compareThroughput(ctx, "throughput", zipfKeys(t.seed), throughputMargins); err != nil {
			return err
		}
		return s.compareThroughput(ctx, "throughput with even words", evenKeys(), nil)
	})
}

func (t *trial) pacedWordCount(policy string) job {
	return job{graph: wordCount(zipfKeys(t.seed), pacedCost), policy: policy, phases: constant(sentenceRate)}
}

// compare measures a figure under each policy, and records it as a multiple of round-robin's.
func (t *trial) compare(figure string, margins map[string]target, measure func(policy string) (float64, error)) error {
	var base float64
	for _, policy := range t.policies {
		value, err := measure(policy)
		switch {
		case err != nil:
			return err
		case policy == roundRobin:
			base = value
		case base > 0:
			t.record(fmt.Sprintf("%s, %s over round-robin's", policy, figure), value/base, "×", margins[policy])
		}
	}
	return nil
}

func (s *site) compareThroughput(ctx context.Context, figure string, text []int64, margins map[string]target) error {
	return s.trial.compare(figure, margins, func(policy string) (float64, error) {
		r, err := s.run(ctx, job{graph: wordCount(text, flatOutCost), policy: policy}, flatOutSpan.to, nil)
		if err != nil {
			return 0, err
		}
		throughput := r.ledger.throughput(flatOutSpan)
		s.trial.record(policy+", "+figure, throughput, " words/s", target{})
		s.trial.plot("Words a second: "+figure, policy, r.length, r.ledger.throughput)
		return throughput, nil
	})
}

// pinnedEnds makes every policy cross between domains.
func pinnedEnds(ctx context.Context, t *trial) error {
	return t.onSite(ctx, t.fourDomains(t.rtt, pacedCores), func(s *site) error {
		for _, policy := range t.policies {
			j := t.pacedWordCount(policy)
			j.from, j.to = t.domains[2], t.domains[0]
			if _, err := s.pacedLatency(ctx, j, false); err != nil {
				return err
			}
		}
		return nil
	})
}

// pacedLatency records a job's latency beside what was predicted, and returns its mean. It may then scale the job.
func (s *site) pacedLatency(ctx context.Context, j job, scale bool) (float64, error) {
	t := s.trial
	planned, simulated, err := s.predict(ctx, j)
	if err != nil {
		return 0, err
	}
	length, scaling := pacedSpan.to, span{}
	var act func(context.Context, *run) error
	if scale {
		length += 2 * time.Second
		act = func(ctx context.Context, r *run) (err error) {
			scaling, err = r.addTask(ctx, pacedSpan.to)
			r.length = max(r.length, scaling.to)
			return err
		}
	}
	r, err := s.run(ctx, j, length, act)
	if err != nil {
		return 0, err
	}
	steady := r.ledger.delays(pacedSpan)
	t.record(j.policy+", mean latency", steady.mean(), " ms", target{})
	t.record(j.policy+", p99", steady.p99(), " ms", target{})
	t.recordPrediction(j.policy+", `plan`", planned, steady.p99())
	t.recordPrediction(j.policy+", `simulate`", simulated, steady.p99())
	line := j.policy
	if scale {
		line += fmt.Sprintf(", scaled at %v", pacedSpan.to)
		t.record(j.policy+", mean latency while it scales, over before", r.ledger.delays(scaling).mean()/steady.mean(), "×", atMost(1.2))
	}
	t.plotLatency("Mean latency", line, r, delays.mean)
	return steady.mean(), nil
}

// addTask gives the heavy vertex one more task at a time, and returns the span that this took: a second at least.
func (r *run) addTask(ctx context.Context, at time.Duration) (span, error) {
	if err := r.sleepUntil(ctx, at); err != nil {
		return span{}, err
	}
	hosts, err := r.look(ctx)
	if err != nil {
		return span{}, err
	}
	began := r.now()
	ticket, err := r.site.api.Scale(ctx, jobName, heavyName, len(hosts)+1)
	if err == nil {
		_, err = r.site.api.AwaitMove(ctx, jobName, ticket, func(string) {})
	}
	return span{began, max(r.now(), began+time.Second)}, err
}
