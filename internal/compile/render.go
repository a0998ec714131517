package compile

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/job"
)

// RenderFormats are the formats that Render knows.
var RenderFormats = []string{"text", "dot", "mermaid"}

// drawn is a vertex as it is shown. Names and types are validated, so no format has anything to escape.
type drawn struct {
	*job.Vertex
	edges []engine.Edge
}

// Render draws the graph that j was compiled to.
func Render(j *job.Job, graph *engine.Graph, format string) (string, error) {
	var vertices []drawn
	for _, v := range graph.Vertices {
		if at := slices.IndexFunc(j.Vertices, func(other job.Vertex) bool { return other.Name == v.Name }); at >= 0 {
			vertices = append(vertices, drawn{&j.Vertices[at], v.Edges})
		}
	}
	var out strings.Builder
	switch format {
	case "text":
		renderText(&out, vertices)
	case "dot":
		renderDOT(&out, j.Name, vertices)
	case "mermaid":
		renderMermaid(&out, vertices)
	default:
		return "", fmt.Errorf("unknown format %q; %s", format, job.Suggest(format, RenderFormats))
	}
	return out.String(), nil
}

func label(edge engine.Edge) string {
	var words []string
	if edge.Rejects {
		words = append(words, "rejects")
	}
	if edge.Route == engine.ByKey && len(edge.Key) > 0 {
		words = append(words, "by key")
	}
	return strings.Join(words, ", ")
}

func renderText(out *strings.Builder, vertices []drawn) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "VERTEX\tTYPE\tINPUTS")
	for _, v := range vertices {
		var inputs []string
		for _, edge := range v.edges {
			text := vertices[edge.From].Name
			if label(edge) != "" {
				text += " (" + label(edge) + ")"
			}
			inputs = append(inputs, text)
		}
		if inputs == nil {
			inputs = []string{"-"}
		}
		fmt.Fprintf(table, "%s\t%s %s\t%s\n", v.Name, v.Type, v.Role, strings.Join(inputs, ", "))
	}
	table.Flush()
}

func renderDOT(out *strings.Builder, name string, vertices []drawn) {
	fmt.Fprintf(out, "digraph %q {\n  rankdir=LR;\n", name)
	for _, v := range vertices {
		shape := "ellipse"
		if v.Role == job.Operator {
			shape = "box"
		}
		fmt.Fprintf(out, "  %q [label=%q, shape=%s];\n", v.Name, v.Name+"\n"+v.Type, shape)
		for _, edge := range v.edges {
			fmt.Fprintf(out, "  %q -> %q", vertices[edge.From].Name, v.Name)
			if label(edge) != "" {
				fmt.Fprintf(out, " [label=%q]", label(edge))
			}
			out.WriteString(";\n")
		}
	}
	out.WriteString("}\n")
}

// renderMermaid numbers its nodes, because a name such as end is a keyword there.
func renderMermaid(out *strings.Builder, vertices []drawn) {
	out.WriteString("flowchart LR\n")
	for i, v := range vertices {
		shape := "  v%d([\"%s<br>%s\"])\n"
		if v.Role == job.Operator {
			shape = "  v%d[\"%s<br>%s\"]\n"
		}
		fmt.Fprintf(out, shape, i, v.Name, v.Type)
		for _, edge := range v.edges {
			arrow := "-->"
			if label(edge) != "" {
				arrow += "|" + label(edge) + "|"
			}
			fmt.Fprintf(out, "  v%d %s v%d\n", edge.From, arrow, i)
		}
	}
}
