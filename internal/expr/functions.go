package expr

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// rowFunction computes the kind and word of its result for a row that is not null, adding any bytes to data.
// It returns Null to leave the row to the virtual machine.
type rowFunction func(in *tuple.Column, row int, data *[]byte) (tuple.Kind, uint64)

// rowFunctions are the builtins that are computed by column, with the results of expr-lang's own.
var rowFunctions = map[string]rowFunction{
	"len": onText(tuple.Int, func(text []byte, _ *[]byte) uint64 { return uint64(utf8.RuneCount(text)) }),
	"trim": onText(tuple.String, func(text []byte, data *[]byte) uint64 {
		return extend(data, append(*data, bytes.TrimSpace(text)...))
	}),
	"lower":  recase(unicode.ToLower),
	"upper":  recase(unicode.ToUpper),
	"string": toString,
	"int":    toInt,
	"float":  toFloat,
}

func onText(result tuple.Kind, f func(text []byte, data *[]byte) uint64) rowFunction {
	return func(in *tuple.Column, row int, data *[]byte) (tuple.Kind, uint64) {
		if in.Kinds[row] != tuple.String {
			return tuple.Null, 0
		}
		return result, f(in.Bytes(row), data)
	}
}

func recase(change func(rune) rune) rowFunction {
	var ascii [utf8.RuneSelf]byte
	for c := range ascii {
		ascii[c] = byte(change(rune(c)))
	}
	return onText(tuple.String, func(text []byte, data *[]byte) uint64 {
		out := *data
		for i := 0; i < len(text); {
			if c := text[i]; c < utf8.RuneSelf {
				out, i = append(out, ascii[c]), i+1
				continue
			}
			r, size := utf8.DecodeRune(text[i:])
			out, i = utf8.AppendRune(out, change(r)), i+size
		}
		return extend(data, out)
	})
}

func matching(pattern *regexp.Regexp) rowFunction {
	return onText(tuple.Bool, func(text []byte, _ *[]byte) uint64 { return wordOf(pattern.Match(text)) })
}

func toString(in *tuple.Column, row int, data *[]byte) (tuple.Kind, uint64) {
	switch word := in.Words[row]; in.Kinds[row] {
	case tuple.Bool:
		return tuple.String, extend(data, strconv.AppendBool(*data, word != 0))
	case tuple.Int:
		return tuple.String, extend(data, strconv.AppendInt(*data, int64(word), 10))
	case tuple.String, tuple.Decimal:
		return tuple.String, extend(data, append(*data, in.Bytes(row)...))
	}
	return tuple.Null, 0
}

func toInt(in *tuple.Column, row int, _ *[]byte) (tuple.Kind, uint64) {
	switch kind, word := in.Kinds[row], in.Words[row]; kind {
	case tuple.Int:
		return kind, word
	case tuple.Float:
		if f := math.Float64frombits(word); math.Abs(f) < 1<<63 {
			return tuple.Int, uint64(int64(f))
		}
	case tuple.Decimal:
		if f := fixedOf(kind, word, in.Bytes(row)); f != notFixed {
			return tuple.Int, uint64(f.units / powersOfTen[f.scale])
		}
	case tuple.String:
		if n, err := strconv.Atoi(string(in.Bytes(row))); err == nil {
			return tuple.Int, uint64(n)
		}
	}
	return tuple.Null, 0
}

func toFloat(in *tuple.Column, row int, _ *[]byte) (tuple.Kind, uint64) {
	var f float64
	var err error
	switch kind := in.Kinds[row]; {
	case isNumber(kind):
		f = (&numbers{Column: in}).float(row)
	case kind == tuple.String:
		f, err = strconv.ParseFloat(string(in.Bytes(row)), 64)
	default:
		err = errKinds
	}
	if err != nil || math.IsInf(f, 0) || math.IsNaN(f) {
		return tuple.Null, 0
	}
	return tuple.Float, math.Float64bits(f)
}

// among tests for membership. Text can equal only text, and an integer only an integer or a decimal or float.
func among(members []tuple.Value) rowFunction {
	var ints []uint64
	var texts []string
	fractions := false
	for _, member := range members {
		switch member.Kind {
		case tuple.Int:
			ints = append(ints, member.Word)
		case tuple.String:
			texts = append(texts, string(member.Bytes))
		case tuple.Decimal, tuple.Float:
			fractions = true
		}
	}
	return func(in *tuple.Column, row int, _ *[]byte) (tuple.Kind, uint64) {
		switch kind := in.Kinds[row]; {
		case kind == tuple.Int && !fractions:
			return tuple.Bool, wordOf(slices.Contains(ints, in.Words[row]))
		case kind == tuple.String:
			text := in.Bytes(row)
			return tuple.Bool, wordOf(slices.ContainsFunc(texts, func(member string) bool { return member == string(text) }))
		}
		for _, member := range members {
			if equal, err := opEqual.apply(in.Value(row), member, nil); err != nil || equal.Bool() {
				return equal.Kind, equal.Word
			}
		}
		return tuple.Bool, 0
	}
}
