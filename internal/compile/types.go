package compile

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/discard"
	"github.com/thalweg-io/thalweg/internal/connector/file"
	"github.com/thalweg-io/thalweg/internal/connector/generate"
	"github.com/thalweg-io/thalweg/internal/connector/http"
	"github.com/thalweg-io/thalweg/internal/connector/kafka"
	"github.com/thalweg-io/thalweg/internal/connector/multilang"
	"github.com/thalweg-io/thalweg/internal/connector/nats"
	"github.com/thalweg-io/thalweg/internal/connector/postgres"
	"github.com/thalweg-io/thalweg/internal/connector/stdio"
	"github.com/thalweg-io/thalweg/internal/connector/tcp"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
)

// types holds the config struct of each type of vertex.
var types = map[job.Role]map[string]reflect.Type{
	job.Source: {
		"exec":     sourceType[*multilang.Source](),
		"file":     sourceType[*file.Source](),
		"generate": sourceType[*generate.Source](),
		"kafka":    sourceType[*kafka.Source](),
		"nats":     sourceType[*nats.Source](),
		"http":     sourceType[*http.Source](),
		"stdin":    sourceType[*stdio.Source](),
	},
	job.Operator: {
		"aggregate": operatorType[*operator.Aggregate](),
		"changed":   operatorType[*operator.Changed](),
		"dedupe":    operatorType[*operator.Dedupe](),
		"join":      reflect.TypeFor[operator.Join](),
		"exec":      operatorType[*multilang.Operator](),
		"explode":   operatorType[*operator.Explode](),
		"filter":    operatorType[*operator.Filter](),
		"map":       operatorType[*operator.Map](),
		"parse":     operatorType[*operator.Parse](),
		"split":     operatorType[*operator.Split](),
		"top":       operatorType[*operator.Top](),
		"work":      operatorType[*operator.Work](),
	},
	job.Sink: {
		"discard":  sinkType[*discard.Sink](),
		"file":     sinkType[*file.Sink](),
		"kafka":    sinkType[*kafka.Sink](),
		"nats":     sinkType[*nats.Sink](),
		"http":     sinkType[*http.Sink](),
		"postgres": sinkType[*postgres.Sink](),
		"stdout":   sinkType[*stdio.Sink](),
		"tcp":      sinkType[*tcp.Sink](),
	},
}

func sourceType[C connector.SourceConfig]() reflect.Type { return reflect.TypeFor[C]().Elem() }
func operatorType[C operator.Config]() reflect.Type      { return reflect.TypeFor[C]().Elem() }
func sinkType[C connector.SinkConfig]() reflect.Type     { return reflect.TypeFor[C]().Elem() }

// Types names the types that a vertex of the given role may have, sorted.
func Types(role job.Role) []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(customTypes(role), maps.Keys(types[role]))))
}

// Shape describes the keys of a type. Those of a type that is not built in are unknown.
func Shape(role job.Role, name string) (shape job.Shape, builtIn bool) {
	if config := types[role][name]; config != nil {
		return job.ConfigShape(role, config), true
	}
	return shape, false
}

func (v *vertex) configure() (err error) {
	if custom := customs[typeAbility(v.Role, v.Type)]; custom != nil {
		v.config, err = custom(v.Vertex)
		return err
	}
	if t, known := types[v.Role][v.Type]; known {
		v.config = reflect.New(t).Interface()
		if config, ships := v.config.(interface{ Attach([]job.Attachment) }); ships {
			config.Attach(v.Attachments)
		}
		return v.Decode(v.config)
	}
	fix := job.Suggest(v.Type, Types(v.Role))
	for _, role := range []job.Role{job.Source, job.Operator, job.Sink} {
		if types[role][v.Type] != nil {
			fix = fmt.Sprintf("move the vertex under %ss", role)
		}
	}
	return &job.KeyError{Key: "type", Cause: fmt.Sprintf("there is no %s of type %q", v.Role, v.Type), Fix: fix}
}
