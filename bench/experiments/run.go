package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/bench/harness"
	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

const (
	// grace is how long after a run its last outputs are waited for. It is longer than any deadline.
	grace = 2 * time.Second
	// drainLimit is how long stop waits for a job's last epoch, before it ends the job where it is.
	drainLimit = 5 * time.Second
)

// run is one job on a site. Its ledger may be read once it has ended.
type run struct {
	site     *site
	job      job
	length   time.Duration
	receiver *harness.Receiver
	ledger   *ledger
	origin   time.Time
	sights   []sight
	moves    []time.Duration // when each ended, done or undone
}

// sight is where the heavy vertex ran at one moment.
type sight struct {
	at    time.Duration
	hosts []string
}

// run submits a job, lets it go on for a while, stops it and checks its output. Meanwhile it calls act, if there is one.
func (s *site) run(ctx context.Context, j job, length time.Duration, act func(context.Context, *run) error) (*run, error) {
	ctx, cancel := context.WithTimeout(ctx, length+2*lab.Patience)
	defer cancel()
	r := &run{site: s, job: j, length: length, ledger: newLedger(j)}
	var err error
	if r.receiver, err = harness.Listen(r.ledger.take); err != nil {
		return nil, err
	}
	defer r.receiver.Close()
	if err = r.start(ctx); err == nil && act != nil {
		err = act(ctx, r)
	}
	if err == nil {
		err = r.finish(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", j.policy, err)
	}
	return r, nil
}

func (r *run) start(ctx context.Context) error {
	if err := r.site.awaitCalm(ctx); err != nil {
		return err
	}
	if err := r.site.Submit(ctx, r.job.file(r.receiver.Port())); err != nil {
		return err
	}
	var wrong error
	err := lab.Await(ctx, "the first output", func(context.Context) (err error) {
		r.receiver.Locked(func() {
			if r.origin, wrong = time.UnixMicro(r.ledger.origin), r.ledger.err; r.ledger.origin == 0 && wrong == nil {
				err = errors.New("none has come")
			}
		})
		return err
	})
	return errors.Join(err, wrong)
}

func (r *run) now() time.Duration { return time.Since(r.origin) }

func (r *run) sleepUntil(ctx context.Context, at time.Duration) error {
	return harness.Sleep(ctx, at-r.now())
}

// look notes where the heavy vertex runs.
func (r *run) look(ctx context.Context) (hosts []string, err error) {
	status, err := r.site.api.Status(ctx, jobName)
	if err != nil {
		return nil, err
	}
	for _, task := range status.Tasks {
		if task.Vertex == heavyName {
			hosts = append(hosts, task.Node)
		}
	}
	if hosts == nil {
		return nil, fmt.Errorf("the job is %s, with no tasks: %s", status.State, status.Cause)
	}
	r.sights = append(r.sights, sight{r.now(), hosts})
	return hosts, nil
}

// watch looks twice a second until a time. More often would take much of the leader's quota.
func (r *run) watch(ctx context.Context, until time.Duration) error {
	for r.now() < until {
		if _, err := r.look(ctx); err != nil {
			return err
		}
		if err := r.sleepUntil(ctx, min(until, r.now()+500*time.Millisecond)); err != nil {
			return err
		}
	}
	return nil
}

func watchThroughout(ctx context.Context, r *run) error { return r.watch(ctx, r.length) }

func (r *run) finish(ctx context.Context) error {
	if err := r.sleepUntil(ctx, r.length); err != nil {
		return err
	}
	if r.site.trial.verbose {
		r.logLoad(ctx)
	}
	for behind := len(r.job.phases) > 0; behind && r.now() < r.length+grace; {
		if err := harness.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
		r.receiver.Locked(func() { behind = r.ledger.complete < r.job.phases.before(r.length)*r.job.fan })
	}
	if err := r.awaitStragglers(ctx); err != nil {
		return err
	}
	stopping := time.Now()
	r.ledger.ended = stopping.UnixMicro()
	var status client.Status
	if _, err := r.site.Run(ctx, "stop", jobName); err != nil {
		return err
	}
	drained := time.Since(stopping) < drainLimit
	if err := errors.Join(r.receiver.AwaitHangUp(ctx), r.site.JSON(ctx, &status, "status", jobName), r.readEvents(ctx)); err != nil {
		return err
	}
	placement := map[string][]string{}
	for _, task := range status.Tasks {
		placement[task.Vertex] = append(placement[task.Vertex], task.Node)
	}
	r.site.trial.logf("%s ended attempt %d on %v", r.job.policy, status.Attempt, placement)
	if status.Rejected > 0 {
		return fmt.Errorf("the job has %d rejects", status.Rejected)
	}
	var err error
	r.receiver.Locked(func() { err = r.ledger.audit(status.Attempt > 1, drained) })
	if err == nil {
		_, err = r.site.Run(ctx, "delete", jobName)
	}
	return err
}

// awaitStragglers waits for every output that is older than the newest so far. A lost one never comes.
func (r *run) awaitStragglers(ctx context.Context) error {
	var newest int64
	r.receiver.Locked(func() { newest = int64(len(r.ledger.arrivals)) })
	return lab.Await(ctx, "every output", func(context.Context) (err error) {
		r.receiver.Locked(func() {
			if r.ledger.err == nil && r.ledger.complete < newest {
				err = fmt.Errorf("output %d never arrived", r.ledger.complete)
			}
		})
		return err
	})
}

// logLoad shows how much of its quota each node uses, as the leader sees it, and how often that has paused it so far.
func (r *run) logLoad(ctx context.Context) {
	nodes, _ := r.site.api.Nodes(ctx) // the calls that follow report a cluster that does not answer
	var loads []string
	for _, node := range nodes {
		pauses, _ := r.site.Node(node.Name).Quota.Pauses() // only for the log
		load := fmt.Sprintf("%s %.0f%% after %d pauses", node.Name, 100*node.CPU, pauses)
		if node.Leader {
			load += " (leads)"
		}
		loads = append(loads, load)
	}
	r.site.trial.logf("%s ends with %s", r.job.policy, strings.Join(loads, ", "))
}

func (r *run) readEvents(ctx context.Context) error {
	events, err := r.site.api.Events(ctx, jobName, 0)
	for _, event := range events {
		if at := event.At.Sub(r.origin); at >= 0 {
			r.site.trial.logf("%s at %.1f s, %s: %s", r.job.policy, at.Seconds(), event.Kind, event.Text)
			if event.Kind == string(protocol.Moved) || event.Kind == string(protocol.MoveUndone) {
				r.moves = append(r.moves, at)
			}
		}
	}
	return err
}

func (r *run) movesIn(s span) (count float64) {
	for _, at := range r.moves {
		if s.has(at) {
			count++
		}
	}
	return count
}

// hostsAt is where the heavy vertex was last seen by a time, or else first seen.
func (r *run) hostsAt(at time.Duration) []string {
	later, _ := slices.BinarySearchFunc(r.sights, at, func(s sight, at time.Duration) int { return int(s.at - at) })
	return r.sights[max(0, later-1)].hosts
}

// tasks is the mean number of the heavy vertex's tasks in a span.
func (r *run) tasks(s span) float64 {
	var sum, samples float64
	for at := s.from; at < s.to; at += 100 * time.Millisecond {
		sum, samples = sum+float64(len(r.hostsAt(at))), samples+1
	}
	return sum / samples
}

// stepsOut counts the times in a span that the heavy vertex got more tasks.
func (r *run) stepsOut(s span) (count float64) {
	for i, seen := range r.sights[1:] {
		if s.has(seen.at) && len(seen.hosts) > len(r.sights[i].hosts) {
			count++
		}
	}
	return count
}

// awaitRunning waits until the job commits another epoch.
func (r *run) awaitRunning(ctx context.Context) error {
	before, err := r.site.api.Status(ctx, jobName)
	if err == nil {
		_, err = r.site.AwaitStatus(ctx, jobName, func(s lab.Status) bool { return s.Epoch > int64(before.Epoch) })
	}
	return err
}
