package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	lang "github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

var (
	// These builtins have something to say about a missing value; the others pass it on.
	takesNull = []string{"type", "toJSON"}
	// These builtins compute with numbers, so decimals reach them as floats.
	takesFloats = []string{"abs", "ceil", "floor", "round", "log2", "float", "int", "max", "min", "sum", "mean", "median",
		"sort", "sortBy", "type"}
	takesCondition = []string{"all", "any", "one", "none", "filter", "count", "find", "findIndex", "findLast", "findLastIndex"}
)

// compileProgram replaces expr-lang's operators, which fail on nil and wrap integers, with calls of this package's.
func compileProgram(tree *parser.Tree) (*vm.Program, error) {
	r := rewriter{done: map[ast.Node]bool{}, declared: map[string]bool{}}
	ast.Walk(&tree.Node, visitor(func(node *ast.Node) {
		if let, ok := (*node).(*ast.VariableDeclaratorNode); ok {
			r.declared[let.Name] = true
		}
	}))
	ast.Walk(&tree.Node, visitor(func(node *ast.Node) {
		if !r.done[*node] {
			r.done[*node] = true
			*node = r.rewrite(*node)
			r.done[*node] = true
		}
	}))
	if r.err != nil {
		return nil, r.err
	}
	config := conf.CreateNew()
	for name, function := range functions {
		lang.Function(name, function)(config)
	}
	if _, err := checker.Check(tree, config); err != nil {
		return nil, err
	}
	return compiler.Compile(tree, config)
}

type rewriter struct {
	// done keeps a node that the parser put in two places from being rewritten twice.
	done map[ast.Node]bool
	// declared holds the names that the expression's own let gives.
	declared  map[string]bool
	variables int
	err       error
}

func (r *rewriter) rewrite(node ast.Node) ast.Node {
	switch n := node.(type) {
	case *ast.FloatNode:
		v, _ := constantOf(n)
		native, _ := toNative(v)
		return call("$same", &ast.ConstantNode{Value: native})
	case *ast.UnaryNode:
		switch n.Operator {
		case "-":
			return binaryCall("-", &ast.IntegerNode{}, n.Node)
		case "+":
			return binaryCall("-", n.Node, &ast.IntegerNode{})
		}
		return call("$not", n.Node)
	case *ast.BinaryNode:
		return r.rewriteBinary(n)
	case *ast.ConditionalNode:
		return r.choose(call("$holds", n.Cond), n.Exp1, n.Exp2)
	case *ast.MemberNode:
		if !n.Method {
			return call("$member", n.Node, n.Property)
		}
		n.Optional = true
	case *ast.CallNode:
		if _, method := n.Callee.(*ast.MemberNode); method {
			return &ast.ChainNode{Node: n}
		}
	case *ast.IdentifierNode:
		if r.declared[n.Value] {
			return weighed(n)
		}
	case *ast.ArrayNode, *ast.MapNode:
		return weighed(n)
	case *ast.SliceNode:
		return r.unlessNull(&n.Node, n)
	case *ast.BuiltinNode:
		return r.rewriteBuiltin(n)
	}
	return node
}

// weighed counts a value toward the tuple's cost.
func weighed(value ast.Node) ast.Node {
	return call("$weighed", &ast.IdentifierNode{Value: "$env"}, value)
}

func binaryCall(operator string, left, right ast.Node) ast.Node {
	return call("$binary", &ast.IntegerNode{Value: int(operators[operator])}, &ast.StringNode{Value: operator}, left, right)
}

func (r *rewriter) rewriteBinary(n *ast.BinaryNode) ast.Node {
	if operand, ok := nullTestOf(n); ok {
		return call("$missing", operand, &ast.BoolNode{Value: n.Operator == "=="})
	}
	switch op, known := operators[n.Operator]; {
	case op == opAnd || op == opOr:
		deciding := &ast.BoolNode{Value: op == opOr}
		return r.let(n.Left, func(left ast.Node) ast.Node {
			return r.choose(call("$is", left, deciding), deciding, binaryCall(n.Operator, left, n.Right))
		})
	case known && op == opAdd:
		return weighed(binaryCall(n.Operator, n.Left, n.Right))
	case known:
		return binaryCall(n.Operator, n.Left, n.Right)
	case n.Operator == "in":
		return call("$in", n.Left, weighed(n.Right))
	case n.Operator == "matches":
		if text, ok := n.Right.(*ast.StringNode); ok {
			_, err := regexp.Compile(text.Value)
			r.err = firstOf(r.err, err)
		}
		return r.unlessNull(&n.Left, n)
	case n.Operator == "??":
		n.Left = call("$same", n.Left)
	}
	return n
}

func (r *rewriter) rewriteBuiltin(n *ast.BuiltinNode) ast.Node {
	var whole ast.Node = n
	if n.Name == "concat" {
		whole = weighed(n)
	}
	for i, argument := range n.Arguments {
		switch a := argument.(type) {
		case *ast.PredicateNode:
			a.Node = weighed(a.Node)
			if slices.Contains(takesCondition, n.Name) {
				a.Node = call("$holds", a.Node)
			} else if slices.Contains(takesFloats, n.Name) {
				a.Node = call("$floats", a.Node)
			}
		case *ast.StringNode, *ast.IntegerNode, *ast.BoolNode:
		default:
			if slices.Contains(takesFloats, n.Name) {
				n.Arguments[i] = call("$floats", argument, &ast.StringNode{Value: n.Name})
			}
			if !slices.Contains(takesNull, n.Name) {
				whole = r.unlessNull(&n.Arguments[i], whole)
			}
		}
	}
	return whole
}

func (r *rewriter) choose(condition, then, otherwise ast.Node) ast.Node {
	choice := &ast.ConditionalNode{Cond: condition, Exp1: then, Exp2: otherwise}
	r.done[choice] = true
	// The checker would take the type of one branch for that of both.
	return call("$same", choice)
}

func (r *rewriter) let(value ast.Node, body func(variable ast.Node) ast.Node) ast.Node {
	r.variables++
	name := fmt.Sprintf("$%d", r.variables)
	return &ast.VariableDeclaratorNode{Name: name, Value: value, Expr: body(&ast.IdentifierNode{Value: name})}
}

// unlessNull is whole, or null if the operand, which is a part of it, is null.
func (r *rewriter) unlessNull(operand *ast.Node, whole ast.Node) ast.Node {
	if b, ok := whole.(*ast.BuiltinNode); ok && b.Name == "timezone" {
		return whole
	}
	return r.let(*operand, func(variable ast.Node) ast.Node {
		*operand = variable
		return r.choose(call("$missing", variable, &ast.BoolNode{Value: true}), &ast.NilNode{}, whole)
	})
}

// run evaluates one row in the virtual machine.
func (e *Evaluator) run(row int) (tuple.Value, error) {
	e.row, e.spent = row, 0
	result, err := e.machine.Run(e.program, e)
	if err != nil {
		if located, ok := errors.AsType[*file.Error](err); ok {
			err = errors.New(located.Message)
		}
		if err.Error() == "memory budget exceeded" {
			err = errSteps
		}
		return tuple.Value{}, err
	}
	return fromNative(result)
}
