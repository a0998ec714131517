package expr

import (
	"encoding/binary"
	"math"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// pairing computes a binary operator by column. Its loops keep clear of tuple.Value, which is too large for
// registers; they take the everyday kinds, and leave the others and every fault to apply.
type pairing struct {
	*Evaluator
	op operation
	// outcomes is 0 unless op is a comparison.
	outcomes uint64
	a, b     numbers
	out      *tuple.Column
}

func (e *Evaluator) binary(op operation, left, right step) step {
	if right == nil {
		return nil
	}
	p := &pairing{Evaluator: e, op: op}
	loop := p.generally
	switch {
	case op.isComparison():
		loop, p.outcomes = p.compare, op.outcomes()
	case op.isArithmetic():
		loop = p.compute
	case op == opAnd, op == opOr:
		loop = p.combine
	}
	return e.unary(left, func(out, a *tuple.Column) {
		p.a, p.b, p.out = numbers{Column: a}, numbers{Column: right()}, out
		loop()
	})
}

// rowsOf gives the slices one length, which spares a loop its bounds checks.
func rowsOf(c *tuple.Column, n int) ([]tuple.Kind, []uint64) { return c.Kinds[:n], c.Words[:n] }

func (p *pairing) generally() {
	for row := range p.out.Kinds {
		p.apply(row)
	}
}

func (p *pairing) apply(row int) {
	v, err := p.op.apply(p.a.Value(row), p.b.Value(row), &p.scratch)
	switch out := p.out; {
	case err != nil || len(v.Bytes) > 0 && p.spend(len(v.Bytes)) != nil:
		out.Kinds[row], out.Words[row] = p.leave(row)
	case v.Kind.HasBytes():
		out.Kinds[row], out.Words[row] = v.Kind, extend(&out.Data, append(out.Data, v.Bytes...))
	default:
		out.Kinds[row], out.Words[row] = v.Kind, v.Word
	}
}

func (p *pairing) verdict(order int) uint64 { return p.outcomes >> uint(order+1) & 1 }

func (p *pairing) compare() {
	switch rows := p.out.Len(); {
	case rows == 0:
	case p.a.All(tuple.Int) && p.b.All(tuple.Int):
		p.compareInts()
	case p.op.isEquality() && p.b.Kinds[0] == tuple.String && len(p.b.Bytes(0)) <= shortText && p.b.Uniform(0, rows):
		p.compareWithText(p.b.Bytes(0))
	default:
		p.compareAny()
	}
}

func (p *pairing) compareInts() {
	kinds, words := rowsOf(p.out, p.out.Len())
	a, b, outcomes := p.a.Words[:len(kinds)], p.b.Words[:len(kinds)], p.outcomes
	for row := range kinds {
		x, y := int64(a[row]), int64(b[row])
		kinds[row], words[row] = tuple.Bool, outcomes>>(wordOf(x >= y)+wordOf(x > y))&1
	}
}

// shortText is how many bytes compareWithText takes as two words.
const shortText = 16

// compareWithText tests each row for being one short text, with no branch on the outcome, which would be a toss-up.
func (p *pairing) compareWithText(text []byte) {
	var padded, ones [shortText]byte
	for i := range copy(padded[:], text) {
		ones[i] = 0xFF
	}
	le := binary.LittleEndian
	head, tail, headMask, tailMask := le.Uint64(padded[:]), le.Uint64(padded[8:]), le.Uint64(ones[:]), le.Uint64(ones[8:])
	kinds, words := rowsOf(p.out, p.out.Len())
	kindsA, wordsA := rowsOf(p.a.Column, len(kinds))
	data, negated := p.a.Data, wordOf(p.op == opNotEqual)
	for row, kind := range kindsA {
		switch span := wordsA[row]; {
		case kind == tuple.String && span>>32+shortText <= uint64(len(data)):
			cell := (*[shortText]byte)(data[span>>32 : span>>32+shortText])
			differs := (le.Uint64(cell[:])&headMask ^ head) | (le.Uint64(cell[8:])&tailMask ^ tail) |
				uint64(uint32(span)^uint32(len(text)))
			kinds[row], words[row] = tuple.Bool, wordOf(differs == 0)^negated
		case kind == tuple.String:
			kinds[row], words[row] = tuple.Bool, wordOf(string(p.a.Bytes(row)) == string(text))^negated
		case kind == tuple.Null:
			kinds[row], words[row] = tuple.Null, 0
		default:
			p.apply(row)
		}
	}
}

func (p *pairing) compareAny() {
	kinds, words := rowsOf(p.out, p.out.Len())
	kindsA, wordsA := rowsOf(p.a.Column, len(kinds))
	kindsB, wordsB := rowsOf(p.b.Column, len(kinds))
	equality := p.op.isEquality()
	for row := range kinds {
		kinds[row] = tuple.Bool
		switch a, b := kindsA[row], kindsB[row]; {
		case a == b && (a == tuple.Int || a == tuple.Time):
			words[row] = p.verdict(orderOf(int64(wordsA[row]), int64(wordsB[row])))
		case a == b && a == tuple.String && equality:
			words[row] = p.outcomes >> wordOf(string(p.a.Bytes(row)) == string(p.b.Bytes(row))) & 1
		case a == tuple.Null || b == tuple.Null:
			kinds[row], words[row] = tuple.Null, 0
		case a == b && a == tuple.Float:
			words[row] = p.verdict(orderOf(math.Float64frombits(wordsA[row]), math.Float64frombits(wordsB[row])))
		case opSubtract.resultKind(a, b) == tuple.Float:
			words[row] = p.verdict(orderOf(p.a.float(row), p.b.float(row)))
		default:
			if difference, fits := p.op.onFixed(p.a.fixed(row), p.b.fixed(row)); fits {
				words[row] = p.verdict(orderOf(difference.units, 0))
			} else {
				p.apply(row)
			}
		}
	}
}

func (p *pairing) compute() {
	kinds, words := rowsOf(p.out, p.out.Len())
	kindsA, wordsA := rowsOf(p.a.Column, len(kinds))
	kindsB, wordsB := rowsOf(p.b.Column, len(kinds))
	op := p.op
	whole := op.resultKind(tuple.Int, tuple.Int) == tuple.Int
	for row := range kinds {
		switch a, b := kindsA[row], kindsB[row]; {
		case a == tuple.Int && b == tuple.Int && whole:
			if n, err := op.onInts(int64(wordsA[row]), int64(wordsB[row])); err == nil {
				kinds[row], words[row] = tuple.Int, uint64(n)
				continue
			}
		case a == tuple.Null || b == tuple.Null:
			kinds[row], words[row] = tuple.Null, 0
			continue
		case op.resultKind(a, b) == tuple.Float:
			if f, err := op.onFloats(p.a.float(row), p.b.float(row)); err == nil {
				kinds[row], words[row] = tuple.Float, math.Float64bits(f)
				continue
			}
		default:
			if result, fits := op.onFixed(p.a.fixed(row), p.b.fixed(row)); fits {
				kinds[row], words[row] = tuple.Decimal, extend(&p.out.Data, result.appendTo(p.out.Data))
				continue
			}
		}
		p.apply(row)
	}
}

func (p *pairing) combine() {
	kinds, words := rowsOf(p.out, p.out.Len())
	kindsA, wordsA := rowsOf(p.a.Column, len(kinds))
	kindsB, wordsB := rowsOf(p.b.Column, len(kinds))
	// With flip, an and is the negated or of its negated operands. The kinds serve as bits: 0 for null, 1 for bool.
	flip := wordOf(p.op == opAnd)
	for row := range kinds {
		if a, b := uint64(kindsA[row]), uint64(kindsB[row]); a|b <= uint64(tuple.Bool) {
			decided := a&(wordsA[row]^flip) | b&(wordsB[row]^flip)
			known := decided | a&b
			kinds[row], words[row] = tuple.Kind(known), known&(decided^flip)
		} else {
			p.apply(row)
		}
	}
}
