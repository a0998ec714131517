package expr

import (
	"fmt"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Bound is an expression whose fields are resolved to columns. Tasks may share it.
type Bound struct {
	*Expr
	// columns and kinds describe each of the fields; column -1 is always null.
	columns []int
	kinds   []tuple.Kind
}

// Column finds a field in a stream. It is -1 for a field that the tuples may have, but that no column carries.
func Column(in tuple.Stream, name string) (int, error) {
	column := in.Schema.Index(name)
	if tuple.IsHidden(name) || column < 0 && !in.Open && !slices.Contains(in.Fields, name) {
		return -1, &job.KeyError{Cause: fmt.Sprintf("the input has no field %q", name), Fix: job.Suggest(name, in.Fields)}
	}
	return column, nil
}

// Bind resolves the fields, and refuses what could work for no tuple.
func (e *Expr) Bind(in tuple.Stream) (*Bound, error) {
	b := &Bound{Expr: e}
	for _, name := range e.fields {
		column, err := Column(in, name)
		if err != nil {
			return nil, err
		}
		kind := tuple.Null
		if column >= 0 {
			kind = in.Schema[column].Kind
		}
		b.columns, b.kinds = append(b.columns, column), append(b.kinds, kind)
	}
	if mistake := ast.Find(e.root, func(node ast.Node) bool { return b.mistake(node) != nil }); mistake != nil {
		return nil, b.mistake(mistake)
	}
	return b, nil
}

// Kind is what every result that is not null is known to be; Null if that is unknown.
func (b *Bound) Kind() tuple.Kind { return b.kindOf(b.root) }

var builtinKinds = map[string]tuple.Kind{
	"len": tuple.Int, "int": tuple.Int, "count": tuple.Int, "indexOf": tuple.Int, "lastIndexOf": tuple.Int,
	"float": tuple.Float, "now": tuple.Time, "date": tuple.Time,
	"string": tuple.String, "lower": tuple.String, "upper": tuple.String, "trim": tuple.String, "join": tuple.String,
	"replace": tuple.String, "trimPrefix": tuple.String, "trimSuffix": tuple.String, "toJSON": tuple.String,
	"all": tuple.Bool, "any": tuple.Bool, "none": tuple.Bool, "hasPrefix": tuple.Bool, "hasSuffix": tuple.Bool,
}

func (b *Bound) kindOf(node ast.Node) tuple.Kind {
	if slot, ok := slotOf(node); ok {
		return b.kinds[slot]
	}
	if v, ok := constantOf(node); ok {
		return v.Kind
	}
	switch n := node.(type) {
	case *ast.BuiltinNode:
		return builtinKinds[n.Name]
	case *ast.ConditionalNode:
		return common(b.kindOf(n.Exp1), b.kindOf(n.Exp2))
	case *ast.UnaryNode:
		if n.Operator == "not" || n.Operator == "!" {
			return tuple.Bool
		}
		if kind := b.kindOf(n.Node); isNumber(kind) {
			return kind
		}
	case *ast.BinaryNode:
		op, known := operators[n.Operator]
		switch {
		case n.Operator == "??":
			return common(b.kindOf(n.Left), b.kindOf(n.Right))
		case n.Operator == "in", n.Operator == "matches", known && !op.isArithmetic():
			return tuple.Bool
		case known:
			return op.resultKind(b.kindOf(n.Left), b.kindOf(n.Right))
		}
	}
	return tuple.Null
}

func common(a, b tuple.Kind) tuple.Kind {
	if a == b {
		return a
	}
	return tuple.Null
}

// mistake reports an operator that meets text where it needs a number, a truth value or a time.
func (b *Bound) mistake(node ast.Node) error {
	switch n := node.(type) {
	case *ast.UnaryNode:
		if n.Operator == "not" || n.Operator == "!" {
			return b.clash(n.Node, tuple.Bool)
		}
		return b.clash(n.Node, tuple.Float)
	case *ast.ConditionalNode:
		return b.clash(n.Cond, tuple.Bool)
	case *ast.BinaryNode:
		if list, ok := n.Right.(*ast.ArrayNode); ok && n.Operator == "in" && len(list.Nodes) > 0 {
			return b.clashOfPair(n.Left, list.Nodes[0])
		}
		switch op, known := operators[n.Operator]; {
		case !known, op.isTextTest():
		case op == opAnd, op == opOr:
			return firstOf(b.clash(n.Left, tuple.Bool), b.clash(n.Right, tuple.Bool))
		case op.isArithmetic() && op != opAdd:
			return firstOf(b.clash(n.Left, tuple.Float), b.clash(n.Right, tuple.Float))
		default:
			return b.clashOfPair(n.Left, n.Right)
		}
	}
	return nil
}

func firstOf(a, b error) error {
	if a != nil {
		return a
	}
	return b
}

func (b *Bound) clashOfPair(left, right ast.Node) error {
	return firstOf(b.clash(left, b.kindOf(right)), b.clash(right, b.kindOf(left)))
}

func (b *Bound) clash(node ast.Node, wanted tuple.Kind) error {
	if b.kindOf(node) != tuple.String || wanted == tuple.Null || wanted == tuple.String || wanted == tuple.JSON {
		return nil
	}
	noun, fix := "a number", "convert it with float(), or drop the quotes"
	switch wanted {
	case tuple.Bool:
		noun, fix = "true or false", "compare it with other text"
	case tuple.Time:
		noun, fix = "a time", "convert it with date()"
	default:
		wanted = tuple.Float
	}
	subject := "an operand"
	if text, ok := node.(*ast.StringNode); ok {
		subject = fmt.Sprintf("%q", text.Value)
	}
	if slot, ok := slotOf(node); ok {
		subject = fmt.Sprintf("the field %q", b.fields[slot])
		fix = fmt.Sprintf("declare its type where it is read: `fields: {%s: %s}`", b.fields[slot], wanted)
	}
	return &job.KeyError{Cause: fmt.Sprintf("%s is text, but is used as %s", subject, noun), Fix: fix}
}
