package fold

import (
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// A sum's cell has an exact part, a wide number of units of 10^-scale, and a part for floats, which carries twice
// their precision so that the order of adding does not show. What the exact part cannot hold goes to the side table
// as a decimal. The cell of an average ends with a count.
const (
	sumScale = 16
	sumFlags = 17
	sumFloat = 18
	sumLost  = 26
	sumSize  = 34
)

const (
	hasExact byte = 1 << iota
	hasFloat
	hasOverflow
)

// term is an argument ready to be added. Its flag is 0 if it is missing; hasOverflow makes word a row of summer.long.
type term struct {
	word        uint64
	flag, scale byte
}

type summer struct {
	side
	average bool
	terms   []term
	long    tuple.Column
	text    []byte
}

func (s *summer) load(arguments *tuple.Column, refuse func(int, string)) {
	s.terms = slices.Grow(s.terms[:0], arguments.Len())[:arguments.Len()]
	s.long.Reset()
	for row, kind := range arguments.Kinds {
		word := arguments.Words[row]
		switch {
		case kind == tuple.Int:
			s.terms[row] = term{word: word, flag: hasExact}
			continue
		case kind == tuple.Float && isFinite(math.Float64frombits(word)):
			s.terms[row] = term{word: word, flag: hasFloat}
			continue
		case kind == tuple.String || kind == tuple.Decimal:
			if units, scale, ok := parseShort(arguments.Bytes(row)); ok {
				s.terms[row] = term{word: uint64(units), flag: hasExact, scale: scale}
				continue
			}
		}
		number, cause := numberOf(arguments.Value(row))
		if cause != "" {
			refuse(row, cause)
		}
		s.terms[row] = s.termOf(number)
	}
}

func (s *summer) termOf(number tuple.Value) term {
	switch number.Kind {
	case tuple.Null:
		return term{}
	case tuple.Int:
		return term{word: number.Word, flag: hasExact}
	case tuple.Float:
		return term{word: number.Word, flag: hasFloat}
	}
	if units, scale, ok := parseShort(number.Bytes); ok {
		return term{word: uint64(units), flag: hasExact, scale: scale}
	}
	s.long.Append(number)
	return term{word: uint64(s.long.Len() - 1), flag: hasOverflow}
}

func (s *summer) add(rows Rows) {
	for _, slot := range rows.Slots {
		t, cell := s.terms[slot.Row], slot.Table.At(slot.Place)[s.at:]
		switch t.flag {
		case 0:
			continue
		case hasFloat:
			addFloat(cell, math.Float64frombits(t.word), 0)
		case hasExact:
			if units := widen(int64(t.word)); !addExact(cell, units, t.scale) {
				g := slot.Group(rows.Keys)
				s.overflow(&g, units.appendDecimal(nil, t.scale))
			}
		default:
			g := slot.Group(rows.Keys)
			s.overflow(&g, s.long.Bytes(int(t.word)))
		}
		if s.average {
			le.PutUint64(cell[sumSize:], le.Uint64(cell[sumSize:])+1)
		}
	}
}

func exactPart(cell []byte) wide { return wide{le.Uint64(cell), le.Uint64(cell[8:])} }

// addExact reports false, and changes nothing, if the sum does not fit.
func addExact(cell []byte, units wide, scale uint8) bool {
	sum, ok := exactPart(cell), true
	if own := cell[sumScale]; scale < own {
		units, ok = units.shifted(own - scale)
		scale = own
	} else if scale > own {
		sum, ok = sum.shifted(scale - own)
	}
	sum, fits := sum.plus(units)
	if !ok || !fits {
		return false
	}
	le.PutUint64(cell, sum.low)
	le.PutUint64(cell[8:], sum.high)
	cell[sumScale] = scale
	cell[sumFlags] |= hasExact
	return true
}

func addFloat(cell []byte, f, lostBefore float64) {
	sum, lost := twoSum(readFloat(cell[sumFloat:]), f)
	sum, lost = twoSum(sum, lost+lostBefore+readFloat(cell[sumLost:]))
	writeFloat(cell[sumFloat:], sum)
	writeFloat(cell[sumLost:], lost)
	cell[sumFlags] |= hasFloat
}

func (s *summer) overflowed(g *Group) bool { return g.Cells[s.at+sumFlags]&hasOverflow != 0 }

func (s *summer) overflow(g *Group, decimal []byte) {
	if s.overflowed(g) {
		decimal = addDecimals(decimal, s.get(g, tagOverflow, nil))
	}
	s.put(g, tagOverflow, nil, decimal)
	g.Cells[s.at+sumFlags] |= hasOverflow
}

func (s *summer) export(dst []byte, g *Group) []byte {
	if s.overflowed(g) {
		dst = keyed.AppendChunk(dst, s.get(g, tagOverflow, nil))
	}
	return dst
}

func (s *summer) erase(g *Group) {
	if s.overflowed(g) {
		s.remove(g, tagOverflow, nil)
	}
}

func (s *summer) merge(g *Group, other, exported []byte) []byte {
	cell, flags := g.Cells[s.at:], other[sumFlags]
	if flags&hasExact != 0 && !addExact(cell, exactPart(other), other[sumScale]) {
		s.overflow(g, exactPart(other).appendDecimal(nil, other[sumScale]))
	}
	if flags&hasFloat != 0 {
		addFloat(cell, readFloat(other[sumFloat:]), readFloat(other[sumLost:]))
	}
	if flags&hasOverflow != 0 {
		var decimal []byte
		decimal, exported = keyed.ReadChunk(exported)
		s.overflow(g, decimal)
	}
	if s.average {
		le.PutUint64(cell[sumSize:], le.Uint64(cell[sumSize:])+le.Uint64(other[sumSize:]))
	}
	return exported
}

func (s *summer) result(g *Group, out *tuple.Column) {
	cell, count := g.Cells[s.at:], uint64(1)
	if s.average {
		count = le.Uint64(cell[sumSize:])
	}
	switch flags := cell[sumFlags]; {
	case flags == 0:
		out.AppendWord(tuple.Null, 0)
	case flags&hasFloat != 0:
		sum, lost := twoSum(readFloat(cell[sumFloat:]), s.quotient(g, 1))
		out.Append(tuple.OfFloat((sum + (lost + readFloat(cell[sumLost:]))) / float64(count)))
	case s.average:
		out.Append(tuple.OfFloat(s.quotient(g, count)))
	default:
		out.Append(s.exact(g))
	}
}

// exact is the sum of all but the floats: an Int if it can be one, else a Decimal.
func (s *summer) exact(g *Group) tuple.Value {
	cell := g.Cells[s.at:]
	if n, ok := exactPart(cell).narrow(); ok && cell[sumScale] == 0 && !s.overflowed(g) {
		return tuple.OfInt(n)
	}
	text := s.decimal(g)
	if s.overflowed(g) {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return tuple.OfInt(n)
		}
	}
	return tuple.Value{Kind: tuple.Decimal, Bytes: text}
}

func (s *summer) decimal(g *Group) []byte {
	cell := g.Cells[s.at:]
	s.text = exactPart(cell).appendDecimal(s.text[:0], cell[sumScale])
	if s.overflowed(g) {
		return addDecimals(s.text, s.get(g, tagOverflow, nil))
	}
	return s.text
}

// quotient is the float nearest to the exact sum divided by count.
func (s *summer) quotient(g *Group, count uint64) float64 {
	const exactFloats = 1 << 53
	cell := g.Cells[s.at:]
	divisor := float64(powersOfTen[cell[sumScale]]) * float64(count)
	n, ok := exactPart(cell).narrow()
	if ok && -exactFloats < n && n < exactFloats && divisor < exactFloats && !s.overflowed(g) {
		return float64(n) / divisor
	}
	sum := rational(s.decimal(g))
	f, _ := sum.Quo(sum, new(big.Rat).SetUint64(count)).Float64()
	return f
}
