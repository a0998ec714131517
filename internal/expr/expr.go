// Package expr evaluates expr-lang expressions over batches, with fields as variables.
// Operators treat a missing value as SQL does, keep decimals exact and never wrap an integer.
// The everyday forms run by column and allocate nothing; the rest run in expr-lang's virtual machine.
package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const maxNodes = 10_000

// Expr is a parsed expression.
type Expr struct {
	root   ast.Node
	fields []string
	// program is the whole expression, for the rows and forms that cannot be evaluated by column.
	program *vm.Program
}

// Parse reads an expression. Its errors, like those of Bind, are of type *job.KeyError with no key.
func Parse(source string) (*Expr, error) {
	if strings.TrimSpace(source) == "" {
		return nil, &job.KeyError{Cause: "the expression is empty"}
	}
	e := &Expr{}
	tree, err := e.parse(source)
	if err != nil {
		return nil, err
	}
	e.root = tree.Node
	// Compiling rewrites a tree, so it gets one of its own.
	if tree, err = e.parse(source); err != nil {
		return nil, err
	}
	if e.program, err = compileProgram(tree); err != nil {
		return nil, syntaxError(source, err)
	}
	return e, nil
}

// Fields names the fields that the expression reads, in order of appearance.
func (e *Expr) Fields() []string { return slices.Clone(e.fields) }

// Field returns the field's name if the expression is nothing but a field.
func (e *Expr) Field() (string, bool) {
	if slot, ok := slotOf(e.root); ok {
		return e.fields[slot], true
	}
	return "", false
}

func syntaxError(source string, err error) error {
	cause := err.Error()
	if located, ok := errors.AsType[*file.Error](err); ok {
		cause = located.Message
	}
	refusal := &job.KeyError{Cause: fmt.Sprintf("%s, in the expression %.200q", cause, source)}
	if strings.HasPrefix(cause, "unexpected token Identifier") {
		refusal.Fix = oddNames
	}
	return refusal
}

const oddNames = `write a CSV column such as Unit Price (EUR) as unit_price_eur, or any field as $env["its name"]`

func unknownFunction(source, name string) error {
	refusal := &job.KeyError{Cause: fmt.Sprintf("there is no function %q", name), Fix: job.Suggest(name, builtin.Names)}
	if strings.Contains(source, name+" (") {
		refusal.Fix = oddNames
	}
	return refusal
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

// parse returns a tree in which each field is a call of $field with the field's position in e.fields.
func (e *Expr) parse(source string) (tree *parser.Tree, err error) {
	if tree, err = parser.Parse(source); err != nil {
		return nil, syntaxError(source, err)
	}
	if tooLarge(tree.Node) {
		return nil, &job.KeyError{Cause: fmt.Sprintf("the expression is too large: it has more than %d terms", maxNodes),
			Fix: "spread it over several map operators"}
	}
	notFields := map[ast.Node]bool{}
	ast.Walk(&tree.Node, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.VariableDeclaratorNode:
			ast.Walk(&n.Expr, visitor(func(inner *ast.Node) {
				if isName(*inner, n.Name) {
					notFields[*inner] = true
				}
			}))
		case *ast.MemberNode:
			if _, ok := n.Property.(*ast.StringNode); ok && isName(n.Node, "$env") {
				notFields[n.Node] = true
			}
		case *ast.CallNode:
			if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
				notFields[callee] = true
				if _, known := builtin.Index[callee.Value]; !known {
					err = unknownFunction(source, callee.Value)
				}
			}
		}
	}))
	read := func(name string) ast.Node {
		if !slices.Contains(e.fields, name) {
			e.fields = append(e.fields, name)
		}
		if tuple.IsHidden(name) {
			err = &job.KeyError{Cause: fmt.Sprintf("%q cannot be the name of a field", name)}
		}
		c := call("$field", &ast.IdentifierNode{Value: "$env"}, &ast.IntegerNode{Value: slices.Index(e.fields, name)})
		notFields[c.Callee], notFields[c.Arguments[0]] = true, true
		return c
	}
	ast.Walk(&tree.Node, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.MemberNode:
			if name, ok := n.Property.(*ast.StringNode); ok && isName(n.Node, "$env") {
				*node = read(name.Value)
			}
		case *ast.IdentifierNode:
			switch {
			case notFields[n]:
			case n.Value == "$env":
				err = &job.KeyError{Cause: "$env needs a field's name in quotes", Fix: `write $env["name"]`}
			case n.Value == "null":
				*node = &ast.NilNode{}
			default:
				*node = read(n.Value)
			}
		}
	}))
	return tree, err
}

// tooLarge counts a shared node each time it is reached: a < b < c shares b, so nesting doubles the work.
func tooLarge(root ast.Node) (large bool) {
	defer func() { large = recover() != nil }()
	count := 0
	ast.Walk(&root, visitor(func(*ast.Node) {
		if count++; count > maxNodes {
			panic("too large")
		}
	}))
	return false
}

func isName(node ast.Node, name string) bool {
	identifier, ok := node.(*ast.IdentifierNode)
	return ok && identifier.Value == name
}

func call(name string, arguments ...ast.Node) *ast.CallNode {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: arguments}
}

func slotOf(node ast.Node) (int, bool) {
	if c, ok := node.(*ast.CallNode); ok && isName(c.Callee, "$field") {
		return c.Arguments[1].(*ast.IntegerNode).Value, true
	}
	return 0, false
}

func isNil(node ast.Node) bool {
	_, ok := node.(*ast.NilNode)
	return ok
}
