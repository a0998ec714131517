package format

import (
	"errors"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

func (d *Decoder) parsePattern(text []byte) error {
	match := d.groups
	if !d.firstTry.match(text, match) {
		if match = d.pattern.FindSubmatchIndex(text); match == nil {
			return errors.New("the text does not match the pattern")
		}
	}
	for group, slot := range d.slotAt {
		if slot >= 0 && match[2*group] >= 0 {
			d.cells[slot].Kind, d.cells[slot].Bytes = tuple.String, text[match[2*group]:match[2*group+1]]
		}
	}
	return nil
}

// firstTry is the match that a pattern prefers to all others: from the start of the text, with each repetition taking
// all that it can. Where that succeeds it is what regexp would find, at a fraction of the cost. It is nil for a
// pattern that is more than a sequence of literals, repeated character classes, groups and anchors.
type firstTry []piece

type piece struct {
	op syntax.Op
	// bound is where OpCapture notes the position among the bounds of the groups.
	bound   int
	literal string
	// For OpRepeat, ranges holds the first and the last character of each range of the class.
	ranges      []rune
	ascii       *[utf8.RuneSelf]bool
	least, most int
}

func firstTryOf(pattern *regexp.Regexp) firstTry {
	tree, err := syntax.Parse(pattern.String(), syntax.Perl)
	var pieces firstTry
	if err != nil || !pieces.add(&syntax.Regexp{Op: syntax.OpCapture, Sub: []*syntax.Regexp{tree}}) {
		return nil
	}
	return pieces
}

func (f *firstTry) add(node *syntax.Regexp) bool {
	switch node.Op {
	case syntax.OpConcat:
		return !slices.ContainsFunc(node.Sub, func(sub *syntax.Regexp) bool { return !f.add(sub) })
	case syntax.OpCapture:
		*f = append(*f, piece{op: node.Op, bound: 2 * node.Cap})
		ok := f.add(node.Sub[0])
		*f = append(*f, piece{op: node.Op, bound: 2*node.Cap + 1})
		return ok
	case syntax.OpBeginText, syntax.OpEndText:
		*f = append(*f, piece{op: node.Op})
		return true
	case syntax.OpLiteral:
		*f = append(*f, piece{op: node.Op, literal: string(node.Rune)})
		return node.Flags&syntax.FoldCase == 0 && slices.Equal([]rune(string(node.Rune)), node.Rune)
	case syntax.OpStar:
		return f.repeat(node, 0, -1)
	case syntax.OpPlus:
		return f.repeat(node, 1, -1)
	case syntax.OpQuest:
		return f.repeat(node, 0, 1)
	case syntax.OpRepeat:
		return f.repeat(node, node.Min, node.Max)
	}
	return f.repeat(&syntax.Regexp{Sub: []*syntax.Regexp{node}}, 1, 1)
}

func (f *firstTry) repeat(node *syntax.Regexp, least, most int) bool {
	p := piece{op: syntax.OpRepeat, least: least, most: most, ascii: new([utf8.RuneSelf]bool)}
	if most < 0 {
		p.most = math.MaxInt
	}
	switch class := node.Sub[0]; {
	case class.Op == syntax.OpCharClass:
		p.ranges = class.Rune
	case class.Op == syntax.OpAnyChar:
		p.ranges = []rune{0, unicode.MaxRune}
	case class.Op == syntax.OpAnyCharNotNL:
		p.ranges = []rune{0, '\n' - 1, '\n' + 1, unicode.MaxRune}
	case class.Op == syntax.OpLiteral && len(class.Rune) == 1 && class.Flags&syntax.FoldCase == 0:
		p.ranges = []rune{class.Rune[0], class.Rune[0]}
	default:
		return false
	}
	for r := range p.ascii {
		p.ascii[r] = InClass(p.ranges, rune(r))
	}
	*f = append(*f, p)
	return node.Flags&syntax.NonGreedy == 0
}

// InClass reports whether a character is in a class, as regexp/syntax gives its ranges.
func InClass(ranges []rune, r rune) bool {
	at, isBound := slices.BinarySearch(ranges, r)
	return isBound || at%2 == 1
}

// match fills bounds as FindSubmatchIndex would. If it fails, the pattern may still match in another way.
func (f firstTry) match(text []byte, bounds []int) bool {
	i := 0
	for n := range f {
		switch p := &f[n]; {
		case p.op == syntax.OpCapture:
			bounds[p.bound] = i
		case p.op == syntax.OpLiteral:
			if i = skipWord(text, i, p.literal); i < 0 {
				return false
			}
		case p.op == syntax.OpRepeat:
			if i = p.skipRun(text, i); i < 0 {
				return false
			}
		case p.op == syntax.OpBeginText && i > 0, p.op == syntax.OpEndText && i < len(text):
			return false
		}
	}
	return f != nil
}

// skipRun returns the end of the longest run that is allowed, or -1 if it is too short.
func (p *piece) skipRun(text []byte, i int) int {
	count := 0
	for ; count < p.most && i < len(text); count++ {
		if c := text[i]; c < utf8.RuneSelf {
			if !p.ascii[c] {
				break
			}
			i++
		} else if r, size := utf8.DecodeRune(text[i:]); InClass(p.ranges, r) {
			i += size
		} else {
			break
		}
	}
	if count < p.least {
		return -1
	}
	return i
}
