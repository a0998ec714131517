package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
)

// execAbility is worded to read well in "VERTEX needs ..., which is missing on NODE".
const execAbility = "--allow-exec"

// Custom makes the config of one vertex of a type that is not built in: a connector.SourceConfig, an operator.Config
// or a connector.SinkConfig, as its role asks.
type Custom func(*job.Vertex) (config any, err error)

// customs holds the registered types by their abilities. It is written only before the program does anything else.
var customs = map[string]Custom{}

func typeAbility(role job.Role, name string) string { return fmt.Sprintf("%s type %s", role, name) }

// Register adds a type to those that jobs may name.
func Register(role job.Role, name string, custom Custom) error {
	if err := job.CheckName(name); err != nil {
		return err
	}
	if slices.Contains(Types(role), name) {
		return fmt.Errorf("there is already a type of %s named %q", role, name)
	}
	customs[typeAbility(role, name)] = custom
	return nil
}

func customTypes(role job.Role) (names []string) {
	for ability := range customs {
		if name, found := strings.CutPrefix(ability, typeAbility(role, "")); found {
			names = append(names, name)
		}
	}
	return names
}

// Abilities lists what this program can run on a host that others may not.
func Abilities(host connector.Host) (abilities []string) {
	if host.AllowExec {
		abilities = append(abilities, execAbility)
	}
	for ability := range customs {
		abilities = append(abilities, ability)
	}
	slices.Sort(abilities)
	return abilities
}

// ForeignTypes lists the abilities that stand for a job's types which are not built in, registered here or not.
func ForeignTypes(j *job.Job) (abilities []string) {
	for _, v := range j.Vertices {
		if types[v.Role][v.Type] == nil {
			abilities = union(abilities, []string{typeAbility(v.Role, v.Type)})
		}
	}
	return abilities
}

// constrain says which nodes can run each vertex, and which vertices are to stay where they are.
// A node compiles the whole job to run any of it, so every vertex requires all of the custom types.
func (c *compilation) constrain(j *job.Job, graph *engine.Graph) {
	if c.setting == connector.Cluster {
		foreign := slices.Clip(ForeignTypes(j))
		for i := range graph.Vertices {
			graph.Vertices[i].Requires = union(foreign, graph.Vertices[i].Requires)
		}
	}
	for _, v := range c.vertices {
		built := &graph.Vertices[v.position]
		if v.Type == "exec" && c.setting == connector.Cluster {
			built.Requires = append(built.Requires, execAbility)
		}
		if built.Source != nil && built.Source.Immovable || built.Operator != nil && built.Operator.Immovable {
			built.Immovable = true
			// Without a key, several tasks would each see an arbitrary part of what it may be keeping track of.
			if !v.keyed() && v.Parallelism == (job.Parallelism{}) {
				built.Max = 1
			}
		}
		if built.Operator != nil && built.Operator.Caveat != "" {
			c.warnings.Note(v.Path(), built.Operator.Caveat, "")
		}
	}
}
