package api

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/thalweg-io/thalweg/agent/leader"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/migrate/protocol"
	"github.com/thalweg-io/thalweg/policy"
)

// OfJob is the input of the operations on one job.
type OfJob struct {
	Name string `path:"name"`
}

// blame names the job in an error that says only that there is none.
func (j OfJob) blame(err error) error {
	if err == protocol.ErrNoJob { //nolint:errorlint // A wrapped one says more already.
		return fmt.Errorf("%s: %w", j.Name, err)
	}
	return err
}

type statusInput struct {
	OfJob
	Freshness
}

type eventsInput struct {
	Job   string `query:"job" doc:"Only this job's events."`
	After uint64 `query:"after" doc:"Only events with a higher index."`
	Freshness
}

func (a *API) declareJobs() {
	declare(a, localReader, "list-jobs", "GET /jobs", "List the jobs", a.jobs)
	declare(a, localReader, "get-job", "GET /jobs/{name}", "Describe a job", a.status)
	declare(a, reader, "explain-job", "GET /jobs/{name}/explain", "Say where a job's time goes, and what would help",
		func(_ context.Context, in *OfJob) (*body[client.Explanation], error) {
			sentences, err := a.config.Leader.Explain(in.Name)
			return &body[client.Explanation]{client.Explanation{Sentences: sentences}}, in.blame(err)
		})
	declare(a, localReader, "list-events", "GET /events", "List the newest events, oldest first", a.events)
	declare(a, admin, "submit-job", "POST /jobs", "Create a job, or begin to update it", a.submit)
	declare(a, admin, "plan-job", "POST /plans", "Say where a job would run, and change nothing", a.plan)
	declare(a, admin, "delete-job", "DELETE /jobs/{name}", "Remove a job and its state",
		func(ctx context.Context, in *OfJob) (*struct{}, error) {
			return nil, in.blame(a.config.Leader.Delete(ctx, in.Name))
		})
	for goal, action := range client.GoalActions {
		declare(a, admin, action+"-job", "POST /jobs/{name}/"+action, "Have a job become "+goal,
			func(ctx context.Context, in *OfJob) (*struct{}, error) {
				return nil, in.blame(a.config.Leader.SetGoal(ctx, in.Name, protocol.Phase(goal)))
			})
	}
}

func (a *API) jobs(context.Context, *Freshness) (*body[[]client.Job], error) {
	records := a.config.Log.State().Jobs
	jobs := []client.Job{}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		jobs = append(jobs, summarize(records[name], a.config.Leader.Progress(name)))
	}
	return &body[[]client.Job]{jobs}, nil
}

func (a *API) status(_ context.Context, in *statusInput) (*body[client.Status], error) {
	record := a.config.Log.State().Jobs[in.Name]
	switch {
	case record == nil && !a.config.Leading():
		// This node's state may be older than the job.
		return nil, leader.ErrNotLeading
	case record == nil:
		return nil, in.blame(protocol.ErrNoJob)
	}
	status := describe(record, a.config.Leader.Progress(in.Name), a.roster())
	addGauges(&status, record.Run, a.config.Leader.Gauges(in.Name))
	return &body[client.Status]{status}, nil
}

func (a *API) events(_ context.Context, in *eventsInput) (*body[[]client.Event], error) {
	events := []client.Event{}
	for _, e := range a.config.Log.State().Events {
		if e.Index > in.After && (in.Job == "" || in.Job == e.Job) {
			events = append(events, client.Event{
				Index: e.Index, At: e.At.UTC(), Job: e.Job, Kind: string(e.Kind), Text: e.Text, Subject: e.Subject,
				Bytes: e.Bytes, DurationMS: milliseconds(e.Duration), PauseMS: milliseconds(e.Pause),
			})
		}
	}
	return &body[[]client.Event]{events}, nil
}

func (a *API) plan(ctx context.Context, in *body[client.Planning]) (*body[[]policy.Report], error) {
	planned, err := job.Decode(in.Body.Job)
	if err != nil {
		return nil, huma.Error422UnprocessableEntity(err.Error())
	}
	if len(in.Body.Policies) == 0 {
		in.Body.Policies = []string{planned.Policy}
	}
	reports, err := a.config.Leader.Plan(ctx, planned, in.Body.Policies)
	return &body[[]policy.Report]{reports}, err
}

func (a *API) submit(ctx context.Context, in *body[client.Submission]) (*body[client.Receipt], error) {
	submitted, err := job.Decode(in.Body.Job)
	if err != nil {
		return nil, huma.Error422UnprocessableEntity(err.Error())
	}
	r, err := a.config.Leader.Submit(ctx, leader.Submission{
		Job: submitted, DryRun: in.Body.DryRun, DropState: in.Body.DropState, From: in.Body.From, Key: in.Body.Key,
	})
	receipt := client.Receipt{
		Name: submitted.Name, Created: r.Created, Unchanged: r.Unchanged,
		Fates: []client.Fate{}, Move: client.Ticket{ID: r.Move, After: r.After},
	}
	for _, fate := range r.Fates {
		if shown(fate.Vertex) {
			receipt.Fates = append(receipt.Fates, client.Fate(fate))
		}
	}
	return &body[client.Receipt]{receipt}, err
}
