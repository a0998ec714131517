package main

import (
	"context"
	"fmt"
	"time"
)

const (
	domainCount = 4
	// The words of a second take 0.126 of a core: too much for a node, and with all overheads little enough for a domain.
	sentenceRate = 70
	wordCost     = 360 * time.Microsecond
)

var (
	pacedSpan   = span{7 * time.Second, 11 * time.Second} // after a policy's first adjustment
	flatOutSpan = span{3 * time.Second, 7 * time.Second}
)

// margins are the targets against round-robin: a policy's latency and throughput, as multiples of that one's.
var margins = map[string]struct{ latency, throughput target }{
	tdStream: {atMost(0.43), atLeast(1.4)},
	auto:     {atMost(0.2), atLeast(2)},
}

// fourDomains is the cluster of Td-Stream's experiment.
func (t *trial) fourDomains(rtt string) layout {
	return layout{nodes: 12, cores: 0.12, domains: t.domains, rtt: rtt, bandwidth: "100Mbit"}
}

func wordCountInRegions(ctx context.Context, t *trial) error { return compareWordCounts(ctx, t, t.rtt) }
func wordCountAt10ms(ctx context.Context, t *trial) error    { return compareWordCounts(ctx, t, "10ms") }

// compareWordCounts runs every policy on one cluster, so that all have the same home domain.
func compareWordCounts(ctx context.Context, t *trial, rtt string) error {
	return t.onSite(ctx, t.fourDomains(rtt), func(s *site) error {
		var baseLatency, baseThroughput float64
		for _, policy := range t.policies {
			j := job{graph: wordCount(wordCost), policy: policy, phases: constant(sentenceRate)}
			latency, err := s.pacedLatency(ctx, j, policy == auto)
			if err != nil {
				return err
			}
			j.phases = nil
			r, err := s.run(ctx, j, flatOutSpan.to, nil)
			if err != nil {
				return err
			}
			throughput := r.ledger.throughput(flatOutSpan)
			t.record(policy+", throughput flat out", throughput, " words/s", target{})
			t.plot("Words a second, flat out", policy, r.length, r.ledger.throughput)
			if policy == roundRobin {
				baseLatency, baseThroughput = latency, throughput
			} else if baseLatency > 0 {
				t.record(policy+", mean latency over round-robin's", latency/baseLatency, "×", margins[policy].latency)
				t.record(policy+", throughput over round-robin's", throughput/baseThroughput, "×", margins[policy].throughput)
			}
		}
		return nil
	})
}

// pinnedEnds makes every policy cross between domains.
func pinnedEnds(ctx context.Context, t *trial) error {
	return t.onSite(ctx, t.fourDomains(t.rtt), func(s *site) error {
		for _, policy := range t.policies {
			j := job{graph: wordCount(wordCost), policy: policy, phases: constant(sentenceRate), from: t.domains[2], to: t.domains[0]}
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
