package client

import (
	"context"
	"time"
)

// Overview is the whole cluster at one moment.
type Overview struct {
	At    time.Time  `json:"at"`
	Nodes []Node     `json:"nodes"`
	Jobs  []Standing `json:"jobs"`
}

// The verdicts on a job.
const (
	Holds      = "holds"
	Misses     = "misses"
	HeldUp     = "held-up"
	Unmeasured = "unmeasured"
	NoDeadline = "no-deadline"
	AtRest     = "at-rest"
)

// Standing is a job's status, judged against its deadline.
type Standing struct {
	Status
	DeadlineMS float64   `json:"deadline_ms" doc:"0 if the job has none."`
	Verdict    string    `json:"verdict" enum:"holds,misses,held-up,unmeasured,no-deadline,at-rest"`
	Why        string    `json:"why" doc:"The cause of a verdict of misses or held-up."`
	Read       float64   `json:"read_per_s" doc:"Tuples a second, over all sources."`
	LagMS      float64   `json:"lag_ms" doc:"How long input waits before a source reads it; 0 if none can tell."`
	Graph      []Outline `json:"graph"`
	Trend      []float64 `json:"trend_ms" doc:"The p99 of each point of the last two minutes, oldest first."`
}

// Outline is a vertex's place in its job.
type Outline struct {
	Name    string         `json:"name"`
	Type    string         `json:"type"`
	Inputs  []string       `json:"inputs"`
	Backlog int64          `json:"backlog" doc:"The tuples that wait at a source, if it can tell."`
	Copies  map[string]int `json:"copies" doc:"How many of its shards each node has on disk."`
}

// LatencyPoint is a job's latency during one step of its history.
type LatencyPoint struct {
	At  time.Time `json:"at"`
	P50 float64   `json:"p50_ms"`
	P99 float64   `json:"p99_ms"`
}

// LatencyHistory is a job's latency over time. A step without output has no point.
type LatencyHistory struct {
	StepMS float64        `json:"step_ms"`
	Points []LatencyPoint `json:"points" doc:"Oldest first."`
}

// JobFile creates or updates a job from the text of its file.
type JobFile struct {
	Text      string            `json:"text" doc:"YAML or JSON. Its paths must be absolute."`
	Variables map[string]string `json:"variables,omitempty" doc:"For ${NAME}. The agent's environment is never used."`
	DryRun    bool              `json:"dry_run,omitempty"`
	DropState []string          `json:"drop_state,omitempty" doc:"Vertices whose state may be discarded."`
	Key       string            `json:"key,omitempty" maxLength:"64" doc:"As in a submission."`
}

// FileReceipt answers a JobFile.
type FileReceipt struct {
	Receipt
	Warnings []string `json:"warnings"`
}

// Overview describes every node and job.
func (c *Client) Overview(ctx context.Context) (Overview, error) {
	return get[Overview](ctx, c, "/overview")
}
