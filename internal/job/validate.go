package job

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// The limits of a job. MaxBytes holds for its file and for its encoded form, which must fit one Raft entry.
const (
	MaxBytes       = 256 << 10
	MaxVertices    = 256
	MaxParallelism = 1024
	maxDepth       = 32
	maxKeyBytes    = 256
)

var (
	roles     = []Role{Source, Operator, Sink}
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
	tooLarge  = Problem{Cause: fmt.Sprintf("the job is larger than %d KiB, counting its aliases and variables in full", MaxBytes>>10),
		Fix: "split it into several jobs"}
	errParallelism = &KeyError{Cause: fmt.Sprintf("must be from 1 to %d", MaxParallelism), Fix: "leave it out to have it chosen"}
)

// CheckName refuses a name of a job or vertex that would not be safe in a URL, a file name and a terminal.
func CheckName(name string) error {
	if validName.MatchString(name) {
		return nil
	}
	return &KeyError{Cause: fmt.Sprintf("%.80q is not a valid name", name),
		Fix: "use up to 63 ASCII letters, digits, - and _, starting with a letter or a digit"}
}

// Validate checks what does not depend on the vertices' types or on how they are wired.
func (j *Job) Validate() Problems {
	var problems Problems
	problems.Add("name", CheckName(j.Name))
	if choices := []string{"node", "domain"}; j.Survive != "" && !slices.Contains(choices, j.Survive) {
		problems.Note("survive", fmt.Sprintf("unknown value %q", j.Survive), Suggest(j.Survive, choices))
	}
	j.checkGoals(&problems)
	if s := j.Savepoints; s != nil {
		if s.URL == "" {
			problems.Note("savepoints.url", "is empty", "say where the savepoints go")
		}
		if s.Every < Duration(time.Second) {
			problems.Note("savepoints.every", "must be at least 1s", "")
		}
		if s.Keep < 1 {
			problems.Note("savepoints.keep", "must be at least 1", "")
		}
	}
	if len(j.Vertices) > MaxVertices {
		problems.Note("", fmt.Sprintf("the job has %d vertices, and the limit is %d", len(j.Vertices), MaxVertices), tooLarge.Fix)
		return problems
	}
	if len(j.Encode()) > MaxBytes {
		return append(problems, tooLarge)
	}
	for i := range j.Vertices {
		problems.Add(j.Vertices[i].Path(), j.checkVertex(i))
	}
	return problems
}

func (j *Job) checkVertex(index int) error {
	v := &j.Vertices[index]
	if err := CheckName(v.Name); err != nil {
		return err
	}
	switch p := v.Parallelism; {
	case !slices.Contains(roles, v.Role):
		return fmt.Errorf("unknown role %q", v.Role)
	case min(p.Min, p.Max) < 0 || max(p.Min, p.Max) > MaxParallelism:
		return Blame("parallelism", errParallelism)
	case p.Max > 0 && p.Min > p.Max:
		return &KeyError{Key: "parallelism", Cause: "min is more than max", Fix: "swap them"}
	case strings.ContainsFunc(v.Node+v.Domain, unicode.IsControl):
		return &KeyError{Cause: "node or domain holds a control character"}
	case v.Was != "" && CheckName(v.Was) != nil:
		return Blame("was", CheckName(v.Was))
	}
	if err := v.checkHints(); err != nil {
		return err
	}
	for i, other := range j.Vertices {
		if i < index && other.Name == v.Name {
			return &KeyError{Cause: "the name is taken by " + other.Path(), Fix: "rename one of them"}
		}
		if i != index && v.Was != "" && (other.Name == v.Was || i < index && other.Was == v.Was) {
			return &KeyError{Key: "was", Cause: fmt.Sprintf("the state of %q also goes to %s", v.Was, other.Path()),
				Fix: "leave it to one vertex"}
		}
	}
	return nil
}
