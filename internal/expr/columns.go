package expr

import (
	"math"
	"regexp"
	"strconv"

	"github.com/expr-lang/expr/ast"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// step computes one node of an expression for all rows of the evaluator's batch.
type step func() *tuple.Column

// constantOf reads a literal. A short one with a point is a Decimal, so that fare * 1.1 is exact.
func constantOf(node ast.Node) (tuple.Value, bool) {
	switch n := node.(type) {
	case *ast.NilNode:
		return tuple.Value{}, true
	case *ast.BoolNode:
		return tuple.OfBool(n.Value), true
	case *ast.IntegerNode:
		return tuple.OfInt(int64(n.Value)), true
	case *ast.StringNode:
		return tuple.OfString(n.Value), true
	case *ast.FloatNode:
		if text := strconv.AppendFloat(nil, n.Value, 'f', -1, 64); len(text) <= 16 {
			return tuple.Value{Kind: tuple.Decimal, Bytes: text}, true
		}
		return tuple.OfFloat(n.Value), true
	}
	return tuple.Value{}, false
}

// stepOf returns nil for a node that cannot be computed by column.
func (e *Evaluator) stepOf(node ast.Node) step {
	if slot, ok := slotOf(node); ok {
		if column := e.columns[slot]; column >= 0 {
			return func() *tuple.Column { return &e.batch.Columns[column] }
		}
		return e.constant(tuple.Value{})
	}
	if v, ok := constantOf(node); ok {
		return e.constant(v)
	}
	switch n := node.(type) {
	case *ast.UnaryNode:
		switch n.Operator {
		case "not", "!":
			return e.each(e.stepOf(n.Node), not)
		case "-":
			return e.binary(opSubtract, e.constant(tuple.OfInt(0)), e.stepOf(n.Node))
		}
	case *ast.ConditionalNode:
		return e.choice(e.stepOf(n.Cond), e.stepOf(n.Exp1), e.stepOf(n.Exp2))
	case *ast.BinaryNode:
		return e.stepOfBinary(n)
	case *ast.BuiltinNode:
		if f := textFunctions[n.Name]; f != nil && len(n.Arguments) == 1 {
			return e.each(e.stepOf(n.Arguments[0]), onText(f))
		}
	}
	return nil
}

func (e *Evaluator) stepOfBinary(n *ast.BinaryNode) step {
	if operand, ok := nullTestOf(n); ok {
		wanted := n.Operator == "=="
		return e.each(e.stepOf(operand), func(v tuple.Value) (tuple.Value, error) {
			return tuple.OfBool((v.Kind == tuple.Null) == wanted), nil
		})
	}
	left := e.stepOf(n.Left)
	if op, ok := operators[n.Operator]; ok {
		return e.binary(op, left, e.stepOf(n.Right))
	}
	switch n.Operator {
	case "??":
		return e.pairs(left, e.stepOf(n.Right), func(a, b tuple.Value) (tuple.Value, error) {
			if a.Kind == tuple.Null {
				return b, nil
			}
			return a, nil
		})
	case "matches":
		if text, ok := n.Right.(*ast.StringNode); ok {
			if pattern, err := regexp.Compile(text.Value); err == nil {
				return e.each(left, func(v tuple.Value) (tuple.Value, error) { return matches(v, pattern) })
			}
		}
	case "in":
		if list, ok := n.Right.(*ast.ArrayNode); ok {
			return e.membership(left, list)
		}
	}
	return nil
}

// nullTestOf recognises x == nil and x != nil, the comparisons that a missing value can pass.
func nullTestOf(n *ast.BinaryNode) (ast.Node, bool) {
	if n.Operator != "==" && n.Operator != "!=" {
		return nil, false
	}
	if isNil(n.Left) {
		return n.Right, true
	}
	return n.Left, isNil(n.Right)
}

func not(v tuple.Value) (tuple.Value, error) {
	switch v.Kind {
	case tuple.Null:
		return v, nil
	case tuple.Bool:
		return tuple.OfBool(!v.Bool()), nil
	}
	return v, errKinds
}

func matches(v tuple.Value, pattern *regexp.Regexp) (tuple.Value, error) {
	switch v.Kind {
	case tuple.Null:
		return v, nil
	case tuple.String:
		return tuple.OfBool(pattern.Match(v.Bytes)), nil
	}
	return v, errKinds
}

func (e *Evaluator) membership(operand step, list *ast.ArrayNode) step {
	var members []tuple.Value
	for _, node := range list.Nodes {
		member, ok := constantOf(node)
		if !ok {
			return nil
		}
		members = append(members, member)
	}
	return e.each(operand, func(v tuple.Value) (tuple.Value, error) {
		if v.Kind == tuple.Null {
			return v, nil
		}
		for _, member := range members {
			if equal, err := opEqual.apply(v, member, nil); err != nil || equal.Bool() {
				return equal, err
			}
		}
		return tuple.OfBool(false), nil
	})
}

func (e *Evaluator) constant(v tuple.Value) step {
	var all, out tuple.Column
	return func() *tuple.Column {
		if all.Len() < e.batch.Len {
			all.Reset()
			all.Repeat(v, e.batch.Len)
		}
		out = all
		out.Truncate(e.batch.Len)
		return &out
	}
}

// put adds a row's result to out, or leaves the row to the virtual machine.
func (e *Evaluator) put(out *tuple.Column, v tuple.Value, err error) {
	if err != nil {
		v, e.unusual = tuple.Value{}, append(e.unusual, out.Len())
	}
	out.Append(v)
}

func (e *Evaluator) each(operand step, f func(tuple.Value) (tuple.Value, error)) step {
	if operand == nil {
		return nil
	}
	var out tuple.Column
	return func() *tuple.Column {
		in := operand()
		out.Reset()
		for row := range e.batch.Len {
			v, err := f(in.Value(row))
			e.put(&out, v, err)
		}
		return &out
	}
}

func (e *Evaluator) pairs(left, right step, f func(a, b tuple.Value) (tuple.Value, error)) step {
	if left == nil || right == nil {
		return nil
	}
	var out tuple.Column
	return func() *tuple.Column {
		a, b := left(), right()
		out.Reset()
		for row := range e.batch.Len {
			v, err := f(a.Value(row), b.Value(row))
			e.put(&out, v, err)
		}
		return &out
	}
}

func (e *Evaluator) choice(condition, then, otherwise step) step {
	if condition == nil || then == nil || otherwise == nil {
		return nil
	}
	var out tuple.Column
	return func() *tuple.Column {
		c, a, b := condition(), then(), otherwise()
		out.Reset()
		for row := range e.batch.Len {
			switch {
			case c.Kinds[row] > tuple.Bool:
				e.put(&out, tuple.Value{}, errKinds)
			case c.Kinds[row] == tuple.Bool && c.Words[row] != 0:
				out.Append(a.Value(row))
			default:
				out.Append(b.Value(row))
			}
		}
		return &out
	}
}

// binary handles rows of two like words in place, and leaves the others to apply.
func (e *Evaluator) binary(op operation, left, right step) step {
	if left == nil || right == nil {
		return nil
	}
	var outcomes uint64
	if op.isComparison() {
		outcomes = op.outcomes()
	}
	wholeResult := op.resultKind(tuple.Int, tuple.Int) == tuple.Int && op.isArithmetic()
	var out tuple.Column
	return func() *tuple.Column {
		a, b := left(), right()
		out.Reset()
		kinds, words := out.Extend(e.batch.Len)
		for row := range kinds {
			kind, x, y := a.Kinds[row], a.Words[row], b.Words[row]
			switch {
			case kind != b.Kinds[row]:
			case kind == tuple.Int && outcomes != 0:
				kinds[row], words[row] = tuple.Bool, outcomes>>uint(orderOf(int64(x), int64(y))+1)&1
				continue
			case kind == tuple.Float && outcomes != 0:
				order := orderOf(math.Float64frombits(x), math.Float64frombits(y))
				kinds[row], words[row] = tuple.Bool, outcomes>>uint(order+1)&1
				continue
			case kind == tuple.String && (op == opEqual || op == opNotEqual):
				same := tuple.OfBool(string(a.Bytes(row)) == string(b.Bytes(row)))
				kinds[row], words[row] = tuple.Bool, outcomes>>same.Word&1
				continue
			case kind == tuple.Bool && op == opAnd:
				kinds[row], words[row] = tuple.Bool, x&y
				continue
			case kind == tuple.Bool && op == opOr:
				kinds[row], words[row] = tuple.Bool, x|y
				continue
			case kind == tuple.Int && wholeResult:
				if n, err := op.onInts(int64(x), int64(y)); err == nil {
					kinds[row], words[row] = tuple.Int, uint64(n)
					continue
				}
			}
			v, err := op.apply(a.Value(row), b.Value(row), &e.scratch)
			if err != nil || len(v.Bytes) > 0 && e.spend(len(v.Bytes)) != nil {
				v, e.unusual = tuple.Value{}, append(e.unusual, row)
			}
			if v.Kind.HasBytes() {
				v.Word, out.Data = tuple.Span(len(out.Data), len(v.Bytes)), append(out.Data, v.Bytes...)
			}
			kinds[row], words[row] = v.Kind, v.Word
		}
		return &out
	}
}
