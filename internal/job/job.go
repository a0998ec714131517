// Package job holds a job's graph as its file describes it, and reads that file.
// It knows the keys that every vertex has; each type of vertex decodes the rest itself.
package job

// Role says whether a vertex is a source, an operator or a sink.
type Role string

// The roles.
const (
	Source   Role = "source"
	Operator Role = "operator"
	Sink     Role = "sink"
)

// Job is a job file, with its variables filled in.
type Job struct {
	Name string `json:"name"`
	// Survive is "node", "domain" or, for the default, empty.
	Survive string `json:"survive,omitempty"`
	// Policy, Deadline and Reliability are for the planner; zero is the default.
	Policy      string      `json:"policy,omitempty"`
	Deadline    Duration    `json:"deadline,omitempty"`
	Reliability float64     `json:"reliability,omitempty"`
	Savepoints  *Savepoints `json:"savepoints,omitempty"`
	Vertices    []Vertex    `json:"vertices"`
}

// Savepoints asks for a savepoint under URL at each interval, of which the newest Keep stay.
type Savepoints struct {
	URL   string   `json:"url" key:"url" doc:"Where the savepoints go." required:"true"`
	Every Duration `json:"every" key:"every" doc:"The time between two savepoints." required:"true"`
	Keep  int      `json:"keep" key:"keep" doc:"How many of the newest stay."`
}

// Vertex is one source, operator or sink.
type Vertex struct {
	Name        string      `json:"name"`
	Role        Role        `json:"role"`
	Type        string      `json:"type"`
	Inputs      []string    `json:"inputs,omitempty"`
	Parallelism Parallelism `json:"parallelism,omitzero"`
	Node        string      `json:"node,omitempty"`
	Domain      string      `json:"domain,omitempty"`
	Was         string      `json:"was,omitempty"`
	Hints       Hints       `json:"hints,omitzero"`
	Tries       int         `json:"tries,omitempty"`
	// Attachments are the files that its keys name, once File.Attach has read them.
	Attachments []Attachment `json:"attachments,omitempty"`

	confidant Confidant
	// Keys holds the keys that are particular to the type, in the file's order.
	// A value is nil, a bool, a json.Number, a string, a []any or a Mapping[any].
	Keys Mapping[any] `json:"keys,omitempty"`
}

// Parallelism bounds the number of a vertex's tasks. Zero leaves a bound open.
type Parallelism struct {
	Min int `json:"min,omitempty" key:"min" doc:"The fewest tasks."`
	Max int `json:"max,omitempty" key:"max" doc:"The most tasks."`
}

// Mapping is a YAML mapping that keeps its order.
type Mapping[V any] []Entry[V]

// Entry is one key of a Mapping.
type Entry[V any] struct {
	Key   string
	Value V
}

// Duration is a span of time, written like 100ms, 1h30m or 7d, and held in nanoseconds like time.Duration.
type Duration int64
