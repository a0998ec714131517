package expr

import (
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
			return e.not(e.stepOf(n.Node))
		case "-":
			return e.binary(opSubtract, e.constant(tuple.OfInt(0)), e.stepOf(n.Node))
		}
	case *ast.ConditionalNode:
		return e.choice(e.stepOf(n.Cond), e.stepOf(n.Exp1), e.stepOf(n.Exp2))
	case *ast.BinaryNode:
		return e.stepOfBinary(n)
	case *ast.BuiltinNode:
		if f := rowFunctions[n.Name]; f != nil && len(n.Arguments) == 1 {
			return e.each(e.stepOf(n.Arguments[0]), f)
		}
	}
	return nil
}

func (e *Evaluator) stepOfBinary(n *ast.BinaryNode) step {
	if operand, ok := nullTestOf(n); ok {
		return e.nullTest(e.stepOf(operand), n.Operator == "==")
	}
	left := e.stepOf(n.Left)
	if op, ok := operators[n.Operator]; ok {
		return e.binary(op, left, e.stepOf(n.Right))
	}
	switch n.Operator {
	case "??":
		return e.coalesce(left, e.stepOf(n.Right))
	case "matches":
		if text, ok := n.Right.(*ast.StringNode); ok {
			if pattern, err := regexp.Compile(text.Value); err == nil {
				return e.each(left, matching(pattern))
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

// leave hands a row to the virtual machine, and returns what stands in for its result.
func (e *Evaluator) leave(row int) (tuple.Kind, uint64) {
	e.unusual = append(e.unusual, row)
	return tuple.Null, 0
}

// unary makes a step of a loop that fills every row of out.
func (e *Evaluator) unary(operand step, loop func(out, in *tuple.Column)) step {
	if operand == nil {
		return nil
	}
	var out tuple.Column
	return func() *tuple.Column {
		in := operand()
		out.Reset()
		out.Extend(e.batch.Len)
		loop(&out, in)
		return &out
	}
}

// each passes null on, and applies f to the other rows.
func (e *Evaluator) each(operand step, f rowFunction) step {
	return e.unary(operand, func(out, in *tuple.Column) {
		for row := range out.Kinds {
			kind, word := in.Kinds[row], in.Words[row]
			if kind != tuple.Null {
				if kind, word = f(in, row, &out.Data); kind == tuple.Null {
					kind, word = e.leave(row)
				}
			}
			out.Kinds[row], out.Words[row] = kind, word
		}
	})
}

func wordOf(holds bool) uint64 {
	if holds {
		return 1
	}
	return 0
}

func (e *Evaluator) nullTest(operand step, wanted bool) step {
	return e.unary(operand, func(out, in *tuple.Column) {
		kinds, words := out.Kinds, out.Words
		for row, kind := range in.Kinds[:len(kinds)] {
			kinds[row], words[row] = tuple.Bool, wordOf((kind == tuple.Null) == wanted)
		}
	})
}

func (e *Evaluator) not(operand step) step {
	return e.unary(operand, func(out, in *tuple.Column) {
		kinds, words := out.Kinds, out.Words
		for row, kind := range in.Kinds[:len(kinds)] {
			word := in.Words[row]
			if kind == tuple.Bool {
				word = wordOf(word == 0)
			} else if kind != tuple.Null {
				kind, word = e.leave(row)
			}
			kinds[row], words[row] = kind, word
		}
	})
}

// copyRow sets a row of out to that of from.
func copyRow(out, from *tuple.Column, row int) {
	if out.Kinds[row], out.Words[row] = from.Kinds[row], from.Words[row]; from.Kinds[row].HasBytes() {
		keepBytes(out, from, row)
	}
}

func keepBytes(out, from *tuple.Column, row int) {
	out.Words[row] = extend(&out.Data, append(out.Data, from.Bytes(row)...))
}

// extend replaces data with a longer version of itself, and returns the span of what was added.
func extend(data *[]byte, longer []byte) uint64 {
	start := len(*data)
	*data = longer
	return tuple.Span(start, len(longer)-start)
}

func (e *Evaluator) coalesce(left, right step) step {
	if right == nil {
		return nil
	}
	return e.unary(left, func(out, a *tuple.Column) {
		b := right()
		for row := range out.Kinds {
			from := a
			if a.Kinds[row] == tuple.Null {
				from = b
			}
			copyRow(out, from, row)
		}
	})
}

func (e *Evaluator) choice(condition, then, otherwise step) step {
	if then == nil || otherwise == nil {
		return nil
	}
	return e.unary(condition, func(out, c *tuple.Column) {
		branches := [2]*tuple.Column{1: then(), 0: otherwise()}
		for row, kind := range c.Kinds[:out.Len()] {
			if kind > tuple.Bool {
				out.Kinds[row], out.Words[row] = e.leave(row)
			} else {
				copyRow(out, branches[wordOf(kind == tuple.Bool)&wordOf(c.Words[row] != 0)], row)
			}
		}
	})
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
	return e.each(operand, among(members))
}
