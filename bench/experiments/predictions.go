package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/internal/simulate"
	"github.com/thalweg-io/thalweg/policy"
)

// jobPath writes a job that is only to be planned, so that nothing connects to its port.
func (s *site) jobPath(j job) (string, error) {
	path := filepath.Join(s.Dir, "planned.yaml")
	return path, os.WriteFile(path, []byte(j.file(1)), 0o600)
}

// plan asks the idle cluster what it would do with a job.
func (s *site) plan(ctx context.Context, j job) (report policy.Report, err error) {
	path, err := s.jobPath(j)
	if err == nil {
		err = s.awaitCalm(ctx)
	}
	if err == nil {
		err = s.JSON(ctx, &report, "plan", path)
	}
	return report, err
}

// predict gives the p99 latency that plan and simulate expect of a job that has not yet run.
func (s *site) predict(ctx context.Context, j job) (planned, simulated float64, err error) {
	report, err := s.plan(ctx, j)
	if err != nil {
		return 0, 0, err
	}
	cluster, err := s.clusterFile(ctx)
	if err != nil {
		return 0, 0, err
	}
	scenario := fmt.Sprintf("{name: predicted, cluster: cluster.yaml, jobs: [planned.yaml], duration: 10s, policies: [%s]}", j.policy)
	for name, text := range map[string]string{"cluster.yaml": cluster, "scenario.yaml": scenario} {
		if err := os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o600); err != nil {
			return 0, 0, err
		}
	}
	var result simulate.Result
	if err := s.JSON(ctx, &result, "simulate", filepath.Join(s.Dir, "scenario.yaml"), "--plots", s.Dir); err != nil {
		return 0, 0, err
	}
	return report.Latency, result.Outcomes[0].P99, nil
}

// clusterFile describes the site as its owner would, with nothing measured.
func (s *site) clusterFile(ctx context.Context) (string, error) {
	shape, err := simulate.ParseShape(s.layout.rtt, "")
	if err != nil {
		return "", err
	}
	members, err := s.Members(ctx)
	if err != nil {
		return "", err
	}
	var home string
	var nodes, links strings.Builder
	for _, m := range members {
		fmt.Fprintf(&nodes, "  - {name: %s, domain: %q, cores: %g}\n", m.Name, m.Domain, s.layout.cores)
		if m.Leader {
			home = m.Domain
		}
	}
	for _, from := range s.layout.domains {
		for _, to := range s.layout.domains {
			if from != to {
				fmt.Fprintf(&links, "  - {from: %q, to: %q, rtt: %dus, bandwidth: %s}\n",
					from, to, shape.RoundTrip(from, to).Microseconds(), s.layout.bandwidth)
			}
		}
	}
	return fmt.Sprintf("home: %q\nnodes:\n%slinks:\n%s", home, &nodes, &links), nil
}

func (t *trial) recordPrediction(by string, predicted, measured float64) {
	title := fmt.Sprintf("%s predicts a p99 of %s ms, off by", by, harness.Number(predicted))
	t.record(title, 100*math.Abs(predicted-measured)/measured, "%", atMost(25))
}
