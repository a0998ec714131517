package expr

import (
	"slices"

	"github.com/expr-lang/expr/ast"
)

// Paths lists the members of fields that the expression reads by name: user.home.city is [user home city].
// A path ends before an index or a computed name, and is left out if it only starts a longer one.
func (e *Expr) Paths() (paths [][]string) {
	// Find only reads the tree, which tasks may share. It visits a node after those within it.
	ast.Find(e.root, func(node ast.Node) bool {
		if path := e.pathOf(node); len(path) > 1 {
			paths = append(slices.DeleteFunc(paths, func(earlier []string) bool {
				return slices.Equal(earlier, path[:min(len(earlier), len(path))])
			}), path)
		}
		return false
	})
	return paths
}

func (e *Expr) pathOf(node ast.Node) []string {
	if slot, ok := slotOf(node); ok {
		return []string{e.fields[slot]}
	}
	if member, ok := node.(*ast.MemberNode); ok && !member.Method {
		if name, ok := member.Property.(*ast.StringNode); ok {
			if outer := e.pathOf(member.Node); outer != nil {
				return append(outer, name.Value)
			}
		}
	}
	return nil
}
