package leader

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state/savepoint"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

// Submission is a new job, or a new version of one.
type Submission struct {
	Job       *job.Job
	DryRun    bool
	DropState []string
	// From is the URL of a savepoint for a new job to start from.
	From string
	// Key, if set, makes a repeat harmless: while this is the job's last submission, that gets the same receipt.
	Key string
}

// fingerprint tells a repeat from another submission that uses the same key again. It is empty if there is no key.
func (s Submission) fingerprint() string {
	if s.Key == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %t %q %q", s.Key, s.Job.Encode(), s.DryRun, s.DropState, s.From)))
}

// Receipt says what a submission did, or would do.
type Receipt = protocol.Receipt

// Submit starts a job, or updates the one of its name.
func (l *Leader) Submit(ctx context.Context, s Submission) (Receipt, error) {
	t := l.term.Load()
	if t == nil {
		return Receipt{}, ErrNotLeading
	}
	s.Key = s.fingerprint()
	program, err := l.program(s.Job)
	if err != nil {
		return Receipt{}, err
	}
	if l.Log.State().Jobs[s.Job.Name] == nil {
		receipt, err := t.create(ctx, s, program)
		if !errors.Is(err, protocol.ErrExists) {
			return receipt, err
		}
	}
	return l.update(ctx, s, program)
}

func (l *Leader) update(ctx context.Context, s Submission, program protocol.Program) (receipt Receipt, err error) {
	_, err = l.consult(ctx, s.Job.Name, func(p *protocol.Leader, v protocol.View) (*protocol.Command, error) {
		if last := v.Job.Receipt; s.Key != "" && last != nil && last.Key == s.Key {
			receipt = *last
			return nil, nil
		}
		if s.From != "" {
			return nil, fmt.Errorf("%s exists; to start it from a savepoint, delete it first", s.Job.Name)
		}
		command, fates, err := p.Update(v, program, s.DropState)
		receipt = Receipt{Key: s.Key, Unchanged: command == nil, Fates: fates, After: v.Job.Version}
		if command == nil || s.DryRun {
			return nil, err
		}
		receipt.Move = generation(command)
		command.Receipt = new(receipt)
		return command, nil
	})
	return receipt, err
}

// check refuses what would otherwise wait for ever on a misspelling.
func (l *Leader) check(program protocol.Program) error {
	for _, d := range program.Demands {
		if d.Node != "" && !l.isMember(func(n cluster.Node) bool { return n.Name == d.Node }) {
			return fmt.Errorf("%s is pinned to node %s, which is not in the cluster; `thalweg nodes` lists them", d.Name, d.Node)
		}
		if d.Domain != "" && !l.isMember(func(n cluster.Node) bool { return n.Domain == d.Domain }) {
			return fmt.Errorf("%s is pinned to domain %s, which has no node; `thalweg nodes` lists them", d.Name, d.Domain)
		}
	}
	if program.Savepoints != nil {
		if _, err := savepoint.Open(program.Savepoints.URL, l.Files); err != nil {
			return fmt.Errorf("savepoints: %w", err)
		}
	}
	return l.checkAbilities(program)
}

func (t *term) create(ctx context.Context, s Submission, program protocol.Program) (Receipt, error) {
	now := time.Now()
	record := &protocol.Job{Name: s.Job.Name, Incarnation: rand.Uint64(), Started: now}
	saved := &protocol.Job{}
	if s.From != "" {
		manifest, err := readManifest(ctx, s.From, t.Files)
		if err != nil {
			return Receipt{}, Refusal{Cause: err}
		}
		// Schedules go on from where the savepoint left them.
		saved, record.Started = savedJob(manifest), now.Add(manifest.Started.Sub(manifest.Time))
	}
	heir, err := saved.Inherit(program.Demands, s.DropState)
	if err != nil {
		return Receipt{}, Refusal{Cause: err}
	}
	record.Run = protocol.Run{Program: program, Placement: heir.Placement}
	if s.From != "" {
		record.Restore = &protocol.Restore{URL: s.From, Vertices: heir.From}
	}
	err = t.viewOf(t.Log.State(), record).CheckInputs(program, heir.Placement)
	if err != nil && !errors.Is(err, protocol.ErrBusy) { // The job's start waits for a node that is yet to be heard from.
		return Receipt{}, Refusal{Cause: err}
	}
	receipt := Receipt{Key: s.Key, Created: true, Fates: heir.Fates}
	if s.DryRun {
		return receipt, nil
	}
	return receipt, t.apply(ctx, protocol.Command{Job: record.Name, At: now, Receipt: &receipt, Submit: record})
}

func readManifest(ctx context.Context, url string, files savepoint.Files) (savepoint.Manifest, error) {
	place, err := savepoint.Open(url, files)
	if err != nil {
		return savepoint.Manifest{}, err
	}
	return place.Manifest(ctx)
}

// savedJob presents a savepoint as a stopped job, so that the rules of an update apply to a restore.
func savedJob(m savepoint.Manifest) *protocol.Job {
	saved := &protocol.Job{Phase: protocol.Stopped, Settled: true, Restore: &protocol.Restore{}}
	written, _ := job.Decode(m.Spec)
	for _, v := range m.Vertices {
		demand := cluster.Demand{Name: v.Name, Shards: v.Shards, Signature: v.Signature, Values: v.Values}
		for i := 0; written != nil && i < len(written.Vertices); i++ {
			if vertex := written.Vertices[i]; vertex.Name == v.Name {
				demand.IsSink, demand.Was = vertex.Role == job.Sink, vertex.Was
			}
		}
		saved.States++
		saved.Run.Program.Demands = append(saved.Run.Program.Demands, demand)
		saved.Run.Placement = append(saved.Run.Placement,
			cluster.Layout{State: saved.States, Owners: make([]uint16, v.Shards), Homes: v.Homes})
	}
	return saved
}
