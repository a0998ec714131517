// Package reference describes the job file, as a JSON Schema and as a page of the manual.
// Both come from the structs and tags that decoding uses, so neither can name a key that a job cannot have.
package reference

import (
	"encoding/json"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/job"
)

//go:generate go test -run TestCommittedFilesAreCurrent -update

var roles = []job.Role{job.Source, job.Operator, job.Sink}

type object = map[string]any

func ref(name string) object { return object{"$ref": "#/definitions/" + name} }

func anyOf(choices ...object) object { return object{"anyOf": choices} }

func matching(pattern string) object { return object{"type": "string", "pattern": pattern} }

// scalars defines each form of a single value. Any may be written in quotes, or with a variable.
func scalars() object {
	variable, number := matching(`\$\{`), matching(`^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$`)
	return object{
		"text":     object{"type": []string{"string", "number", "boolean"}},
		"bool":     anyOf(object{"enum": []any{true, false, "true", "false"}}, variable),
		"whole":    anyOf(object{"type": "integer"}, number, variable),
		"number":   anyOf(object{"type": "number"}, number, variable),
		"duration": anyOf(matching(`^(([0-9.]+(d|h|m|s|ms|us|µs|ns))+|0)$`), object{"const": 0}, variable),
		"secret": object{
			"type": "object", "properties": object{"secret": ref("text")}, "required": []string{"secret"}, "additionalProperties": false,
		},
	}
}

var scalarNames = map[job.Form]string{
	job.TextForm: "text", job.BoolForm: "bool", job.WholeForm: "whole", job.NumberForm: "number", job.DurationForm: "duration",
}

// Schema returns the JSON Schema of a job file. It is of draft 7, which editors know best.
func Schema() ([]byte, error) {
	root, definitions := schemaOf(job.TopShape()), scalars()
	for _, role := range roles {
		section := root["properties"].(object)[string(role)+"s"].(object)
		section["additionalProperties"], definitions[string(role)] = ref(string(role)), vertexSchema(role)
		if role == job.Operator {
			section["type"] = []string{"object", "null"}
		}
	}
	root["properties"].(object)["policy"].(object)["examples"] = job.Policies
	root["$schema"], root["title"], root["definitions"] = "http://json-schema.org/draft-07/schema#", "Thalweg job", definitions
	root["required"] = []string{"name", "sources", "sinks"}
	text, err := json.MarshalIndent(root, "", " ")
	return append(text, '\n'), err
}

// vertexSchema checks the keys of every vertex once, and then those of its type.
func vertexSchema(role job.Role) object {
	common, types := job.CommonShape(), compile.Types(role)
	vertex := schemaOf(common)
	delete(vertex, "additionalProperties")
	properties := vertex["properties"].(object)
	properties["type"].(object)["allOf"] = []object{anyOf(object{"enum": types}, matching(`\$\{`))}
	properties["parallelism"].(object)["anyOf"] = []object{ref("whole"), schemaOf(job.BoundsShape())}
	if role != job.Source {
		vertex["required"] = []string{"type", "inputs"}
	}
	var cases []object
	for _, name := range types {
		shape, builtIn := compile.Shape(role, name)
		if !builtIn {
			continue
		}
		own := schemaOf(shape)
		for _, key := range common.Keys {
			own["properties"].(object)[key.Name] = true
		}
		own["title"] = fmt.Sprintf("%s %s", name, role)
		isType := object{"properties": object{"type": object{"const": name}}, "required": []string{"type"}}
		cases = append(cases, object{"if": isType, "then": own})
	}
	vertex["allOf"] = cases
	return vertex
}

func schemaOf(shape job.Shape) object {
	switch shape.Form {
	case job.AnyForm:
		return object{}
	case job.ListForm:
		list := object{"type": "array", "items": schemaOf(*shape.Item)}
		if shape.Item.Form == job.KeysForm {
			return list
		}
		return anyOf(list, schemaOf(*shape.Item))
	case job.MappingForm:
		return object{"type": "object", "additionalProperties": schemaOf(*shape.Item)}
	case job.KeysForm:
		if shape.OrText {
			return anyOf(keysSchema(shape.Keys), ref("text"))
		}
		return keysSchema(shape.Keys)
	}
	if shape.OrSecret {
		return anyOf(ref("text"), ref("secret"))
	}
	// In draft 7, a reference hides the keywords beside it, such as a description.
	return object{"allOf": []object{ref(scalarNames[shape.Form])}}
}

func keysSchema(keys []job.Key) object {
	properties, required := object{}, []string{}
	for _, key := range keys {
		property := schemaOf(key.Shape)
		if property["description"], properties[key.Name] = key.Doc, property; key.Required {
			required = append(required, key.Name)
		}
	}
	schema := object{"type": "object", "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}
