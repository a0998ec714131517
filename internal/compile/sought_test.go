package compile

import (
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestMembersThatNoTupleHasAreSought(t *testing.T) {
	objects := map[string]string{
		tuple.Record: `{"user":{},"token":"t"}`,
		"user":       `{"name":"a","blank":null,"home":{"city":"b"},"tags":[{"x":1}]}`,
	}
	for operator, want := range map[string][]string{
		`filter, where: 'user.nmae == "a" or user.name == "a"'`:                        {"user.nmae"},
		`filter, where: 'user?.home.ctiy ?? user["home"].city ?? user.blank'`:          {"user.home.ctiy"},
		`filter, where: 'user.tags[0].y == 1 and date(user.name).Year() > 1'`:          nil,
		`aggregate, values: {n: count(user.nmae)}`:                                     {"user.nmae"},
		`top, n: 1, by: user.aeg`:                                                      {"user.aeg"},
		`map, set: {a: user.hmoe.city, user: user.home, b: user.city}`:                 {"user.hmoe.city"},
		`map, set: {scratch: 1}, drop: [tokne, token, scratch, user.name]`:             {"tokne", "user.name"},
		`map, set: {a: "let user = {n: 1}; user.n", b: "map(user.tags, {#.missing})"}`: nil,
	} {
		g := graphOf(t, fileOf(t, records, "last: {inputs: in, type: "+operator+"}"))
		var lacking []string
		for _, sought := range g.Vertices[1].Edges[0].Sought {
			var column tuple.Column
			column.Append(tuple.OfInt(1))
			column.AppendBytes(tuple.JSON, []byte(objects[g.Vertices[0].Source.Out.Schema[sought.Column].Name]))
			if !sought.Present(&column) {
				lacking = append(lacking, sought.Field)
			}
		}
		if !slices.Equal(lacking, want) {
			t.Errorf("%s: %q are lacking, want %q", operator, lacking, want)
		}
	}
}

func TestAnInputKnownToHaveAFieldVouchesForAUnion(t *testing.T) {
	g := graphOf(t, fileOf(t, records,
		"a: {type: map, inputs: in, set: {x: 1}, keep: []}", "last: {type: filter, inputs: [in, a], where: x > 0}"))
	for i, edge := range g.Vertices[2].Edges {
		if len(edge.Sought) != 1 || edge.Sought[0].Field != "x" {
			t.Errorf("input %d is searched for %v", i, edge.Sought)
		}
	}
}
