package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// crowd is n agents or jobs, or a fifth of them under -quick.
func (t *trial) crowd(n int) int {
	if t.quick {
		return n / 5
	}
	return n
}

// manyAgents forms a cluster of 50, leaves it idle, and then runs a job on it and kills one of that job's nodes.
func manyAgents(ctx context.Context, t *trial) error {
	agents := t.crowd(50)
	return repeat(t.runs, func() error {
		began := time.Now()
		s, err := t.agents(ctx, agents)
		if err != nil {
			return err
		}
		defer s.close()
		t.record("form", time.Since(began).Seconds())
		if err := harness.Sleep(ctx, t.span(5*time.Second)); err != nil {
			return err
		}
		cores, held, err := steadily(ctx, t, s)
		if err != nil {
			return err
		}
		t.record("cpu", 100*cores/float64(agents))
		t.record("memory", held.largest/mebibyte)

		began = time.Now()
		counter := fmt.Sprint("emit: every, parallelism: ", agents)
		if err := s.cluster.Submit(ctx, "policy: round-robin\n"+counterFile(jobName, "rate: 1000", 1000, counter)); err != nil {
			return err
		}
		if err := s.awaitCommits(ctx, nil); err != nil {
			return err
		}
		t.record("submit", time.Since(began).Seconds())
		return timeRecovery(ctx, t, s)
	})
}

// steadily gives the cores that a cluster uses over 5 s, and what it then holds.
func steadily(ctx context.Context, t *trial, s runner) (cores float64, held footprint, err error) {
	shares, err := loads(ctx, s, t.span(5*time.Second))
	if err != nil {
		return 0, held, err
	}
	for _, share := range shares {
		cores += share
	}
	held, err = usage(s)
	return cores, held, err
}

// manyJobs runs 20 small jobs on five agents, and then 200 on five others.
func manyJobs(ctx context.Context, t *trial) error {
	return repeat(t.runs, func() error {
		few, err := smallJobs(ctx, t, t.crowd(20), func(*thalweg) error { return nil })
		if err != nil {
			return err
		}
		many, err := smallJobs(ctx, t, t.crowd(200), func(s *thalweg) error {
			began := time.Now()
			if _, err := s.jobs(ctx); err != nil {
				return err
			}
			t.record("list", harness.Milliseconds(time.Since(began)))
			return timeRecovery(ctx, t, s)
		})
		t.record("start", many.wall.Seconds())
		t.record("cores", many.cpu.Seconds())
		t.record("held", many.memory/mebibyte)
		if err == nil {
			t.recordGrowth(few, many)
		}
		return err
	})
}

// smallJobs gives the time until count jobs have all committed, and then their agents' CPU in a second and memory.
func smallJobs(ctx context.Context, t *trial, count int, then func(*thalweg) error) (expense, error) {
	s, err := t.agents(ctx, 5)
	if err != nil {
		return expense{}, err
	}
	defer s.close()
	began := time.Now()
	var submitting errgroup.Group
	submitting.SetLimit(4)
	for i := range count {
		submitting.Go(func() error {
			return s.cluster.Submit(ctx, counterFile(fmt.Sprint(jobName, i), "rate: 10", 100, "emit: every"))
		})
	}
	if err := submitting.Wait(); err != nil {
		return expense{}, err
	}
	if err := s.awaitCommits(ctx, nil); err != nil {
		return expense{}, err
	}
	wall := time.Since(began)
	cores, held, err := steadily(ctx, t, s)
	if err != nil {
		return expense{}, err
	}
	return expense{wall, time.Duration(cores * float64(time.Second)), held.memory}, then(s)
}

// timeRecovery kills a busy agent, and waits until every job has committed an epoch that began without it.
func timeRecovery(ctx context.Context, t *trial, s *thalweg) error {
	victim, err := s.worker(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	victim.Kill()
	jobs, err := s.jobs(ctx)
	if err != nil {
		return err
	}
	underWay := map[string]uint64{}
	for _, job := range jobs {
		underWay[job.Name] = job.Epoch + 1
	}
	err = s.awaitCommits(ctx, underWay)
	t.record("recover", time.Since(began).Seconds())
	return err
}

func (t *thalweg) jobs(ctx context.Context) (jobs []client.Job, err error) {
	err = t.cluster.JSON(ctx, &jobs, "jobs")
	return jobs, err
}

// awaitCommits waits until every job runs, and has committed an epoch after the one given for it, if any.
func (t *thalweg) awaitCommits(ctx context.Context, after map[string]uint64) error {
	return lab.Await(ctx, "every job to commit", func(ctx context.Context) error {
		jobs, err := t.jobs(ctx)
		for _, job := range jobs {
			if job.State != "running" || job.Epoch <= after[job.Name] {
				return fmt.Errorf("%s is %s at epoch %d %s", job.Name, job.State, job.Epoch, job.Cause)
			}
		}
		return err
	})
}
