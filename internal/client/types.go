package client

import (
	"encoding/json"
	"fmt"
	"time"
)

// Node is one agent.
type Node struct {
	Name    string            `json:"name"`
	Domain  string            `json:"domain"`
	Status  string            `json:"status" enum:"alive,draining,failed,left"`
	Leader  bool              `json:"leader"`
	Voter   bool              `json:"voter"`
	Version string            `json:"version"`
	Cores   int               `json:"cores"`
	CPU     float64           `json:"cpu" doc:"Busy share, from 0 to 1."`
	Memory  float64           `json:"memory" doc:"Used share, from 0 to 1."`
	Addr    string            `json:"addr" doc:"The mesh port."`
	API     string            `json:"api"`
	Labels  map[string]string `json:"labels,omitempty"`

	Abilities []string `json:"abilities,omitempty" doc:"--allow-exec, and the custom types that it was built with."`

	FailuresPerDay float64 `json:"failures_per_day" doc:"As the agent that was asked estimates it."`
	DiskFree       int64   `json:"disk_free_bytes" doc:"In the data folder."`
	Links          []Link  `json:"links,omitempty"`
}

// Up reports whether the agent runs and answers.
func (n Node) Up() bool { return n.Status == "alive" || n.Status == "draining" }

// Link is the way from a node to a peer.
type Link struct {
	To             string  `json:"to"`
	RoundTripMS    float64 `json:"rtt_ms"`
	Bandwidth      float64 `json:"bytes_per_s,omitempty" doc:"The most that it carries; known only once jobs have filled it."`
	FailuresPerDay float64 `json:"failures_per_day,omitempty" doc:"Absent if it has never failed."`
}

// The states of a job.
const (
	Pending  = "pending"
	Running  = "running"
	Waiting  = "waiting"
	Paused   = "paused"
	Stopped  = "stopped"
	Finished = "finished"
	Failed   = "failed"
)

// Job is a job in brief.
type Job struct {
	Name     string    `json:"name"`
	State    string    `json:"state" enum:"pending,running,waiting,paused,stopped,finished,failed"`
	Goal     string    `json:"goal" doc:"The state that the job is heading for."`
	Cause    string    `json:"cause" doc:"What holds the job up or has ended it, if anything."`
	Epoch    uint64    `json:"epoch" doc:"The last one committed."`
	Attempt  uint32    `json:"attempt"`
	Rejected int64     `json:"rejected" doc:"Rejects that no vertex consumed."`
	Started  time.Time `json:"started"`
}

// Summary is a job's state with its cause.
func (j Job) Summary() string {
	if j.Cause == "" {
		return j.State
	}
	return j.State + ": " + j.Cause
}

// Status is a job in full.
type Status struct {
	Job
	Tasks     []Task   `json:"tasks" doc:"For a job that is not running, where they last ran."`
	Vertices  []Vertex `json:"vertices"`
	Copies    Copies   `json:"copies"`
	Move      *Move    `json:"move,omitempty"`
	Savepoint uint64   `json:"savepoint,omitempty" doc:"The id of the savepoint being written."`

	Latency      Latency  `json:"latency_ms"`
	CriticalPath []string `json:"critical_path" doc:"The vertices of the slowest path, by the cost model."`
	Reliability  float64  `json:"reliability" doc:"The chance that no shard loses every copy within an hour; 0 unless running."`
	Shortfalls   []string `json:"shortfalls,omitempty" doc:"The goals, such as the deadline, that cannot be met where the job runs, and why."`
	Edges        []Edge   `json:"edges,omitempty"`
}

// Latency is the time from a source to visible output, in milliseconds, over the last 30 seconds.
type Latency struct {
	P50     float64 `json:"p50"`
	P99     float64 `json:"p99"`
	Samples int     `json:"samples" doc:"If 0, nothing has been measured."`
}

// Edge is the traffic from one vertex to another.
type Edge struct {
	From   string  `json:"from"`
	To     string  `json:"to"`
	Tuples float64 `json:"tuples_per_s"`
	Bytes  float64 `json:"bytes_per_s"`
	HopMS  float64 `json:"hop_ms" doc:"Its share of the mean latency; 0 between vertices that run as one loop."`
}

// Load is what a task has done in the last few seconds.
type Load struct {
	In          float64 `json:"in_per_s"`
	Out         float64 `json:"out_per_s"`
	Busy        float64 `json:"busy" doc:"The share of the time at work."`
	Blocked     float64 `json:"blocked" doc:"The share of the time waiting for room downstream."`
	Idle        float64 `json:"idle" doc:"The share of the time waiting for input."`
	QueueWaitMS float64 `json:"queue_wait_ms"`
	StateBytes  int64   `json:"state_bytes"`
	ShardTuples []int64 `json:"shard_tuples,omitempty" doc:"What each of its shards got since the last start or move."`
}

// Task is one instance of a vertex.
type Task struct {
	Vertex string `json:"vertex"`
	Index  int    `json:"index"`
	Node   string `json:"node"`
	Shards int    `json:"shards" doc:"How many it owns."`
	Load   *Load  `json:"load,omitempty" doc:"Absent until it has been measured."`
}

// Vertex counts one vertex's tuples.
type Vertex struct {
	Name     string   `json:"name"`
	In       int64    `json:"in" doc:"Since the last start or recovery. Rows that a combiner merged count as one."`
	Out      int64    `json:"out"`
	Misses   int64    `json:"misses,omitempty" doc:"The tuples of a join's first input that had no partner."`
	Lacking  []string `json:"lacking,omitempty" doc:"Fields that it reads and that no tuple has had, most likely misspelt."`
	Manual   bool     `json:"manual" doc:"Held where a migrate or scale put it, until it is released."`
	OutputMS float64  `json:"output_ms,omitempty" doc:"A sink's share of the mean latency, with any wait for a commit."`
}

// Copies says where a job's committed state is.
type Copies struct {
	Nodes  []string `json:"nodes"`
	Shards int      `json:"shards"`
	Short  int      `json:"short" doc:"Shards that lack a copy that they should have on a live node."`
}

// Move is a handoff in progress.
type Move struct {
	ID     uint64 `json:"id"`
	Reason string `json:"reason"`
	Phase  string `json:"phase" enum:"copying,catching-up,switching"`
	Copied int    `json:"copied" doc:"Shards that are ready on their new node."`
	Moving int    `json:"moving"`
}

// Summary says what is moving, and how far it has come.
func (m Move) Summary() string {
	return fmt.Sprintf("%s: %d of %d shards copied", m.Reason, m.Copied, m.Moving)
}

// Event is a line of the cluster's log.
type Event struct {
	Index      uint64    `json:"index"`
	At         time.Time `json:"at"`
	Job        string    `json:"job,omitempty"`
	Kind       string    `json:"kind"`
	Text       string    `json:"text"`
	Subject    uint64    `json:"subject,omitempty" doc:"The id of a move, a savepoint, a replay or a purge."`
	Bytes      int64     `json:"bytes"`
	DurationMS float64   `json:"duration_ms"`
	PauseMS    float64   `json:"pause_ms"`
}

// Reject is a tuple that a job could not use.
type Reject struct {
	ID           string `json:"id"`
	Vertex       string `json:"vertex"`
	Cause        string `json:"cause"`
	Origin       string `json:"origin"`
	Raw          string `json:"raw"`
	Unreplayable string `json:"unreplayable,omitempty" doc:"Why the job, as it is now, cannot replay it, if it cannot."`
}

// Submission creates or updates a job.
type Submission struct {
	Job       json.RawMessage `json:"job" doc:"The job's graph, with variables filled in and paths absolute."`
	DryRun    bool            `json:"dry_run,omitempty"`
	DropState []string        `json:"drop_state,omitempty" doc:"Vertices whose state may be discarded."`
	From      string          `json:"from,omitempty" doc:"The URL of a savepoint to start from."`
	Key       string          `json:"key,omitempty" maxLength:"64" doc:"A repeat of the job's last submission, by this key, gets the same receipt and changes nothing."`
}

// Planning asks where a job would run.
type Planning struct {
	Job      json.RawMessage `json:"job" doc:"As in a submission."`
	Policies []string        `json:"policies,omitempty" maxItems:"5" doc:"Absent, the job's own."`
}

// Receipt answers a Submission.
type Receipt struct {
	Name      string `json:"name"`
	Created   bool   `json:"created"`
	Unchanged bool   `json:"unchanged"`
	Fates     []Fate `json:"fates"`
	Move      Ticket `json:"move"`
}

// Fate is what a submission does with one vertex's state.
type Fate struct {
	Vertex string `json:"vertex"`
	Action string `json:"action" enum:"keep,new,drop"`
	Why    string `json:"why,omitempty"`
}

// Ticket names a move or a savepoint that has begun.
type Ticket struct {
	ID    uint64 `json:"id" doc:"The subject of the event that will end it; 0 if there was nothing to do."`
	After uint64 `json:"after" doc:"That event will have a higher index than this."`
}

// Migration moves tasks of a vertex.
type Migration struct {
	To   string `json:"to" minLength:"1"`
	Task *int   `json:"task,omitempty" minimum:"0" doc:"Absent, every task moves."`
}

// Scaling sets a vertex's number of tasks.
type Scaling struct {
	Tasks int `json:"tasks" minimum:"1"`
}

// Savepoint asks for a savepoint.
type Savepoint struct {
	URL string `json:"url" minLength:"1"`
}

// Drain is how far a node has been emptied.
type Drain struct {
	Drained   bool     `json:"drained" doc:"Whether the node is to be left empty."`
	Remaining []string `json:"remaining" doc:"What is still there, and will go."`
	Stuck     []string `json:"stuck" doc:"What cannot go, and why."`
}

// Explanation says how a job does, and why.
type Explanation struct {
	Sentences []string `json:"sentences" doc:"Where the time goes, what limits the job, what would help, and what was moved."`
}
