package format

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// columnsNamed finds a name as it is spelled, or else ignoring case, spaces, hyphens and underscores, or else
// ignoring all punctuation, or else accents too, or else a unit in brackets.
func columnsNamed(names []string, name string) (columns []int) {
	for _, respell := range []struct{ name, column func(string) string }{
		{strings.Clone, strings.Clone}, {folded, folded}, {bare, bare}, {unaccented, unaccented}, {unaccented, unitless},
	} {
		wanted := respell.name(name)
		for i, other := range names {
			if other == name || wanted != "" && respell.column(other) == wanted {
				columns = append(columns, i)
			}
		}
		if columns != nil {
			break
		}
	}
	return columns
}

func bare(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// unaccented also takes Nº for No.
func unaccented(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) && r < '\u0370' { // later marks are vowels and the like, not accents
			return -1
		}
		return r
	}, bare(norm.NFKD.String(name)))
}

func unitless(name string) string {
	if open := strings.LastIndexAny(name, "(["); open > 0 && strings.ContainsAny(name[len(name)-1:], ")]") {
		name = name[:open]
	}
	return unaccented(name)
}

// plain is a spelling of a column's name that needs no quotes in an expression.
func plain(name string) string {
	return strings.ToLower(strings.Join(strings.FieldsFunc(name, func(r rune) bool { return bare(string(r)) == "" }), "_"))
}

func folded(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}
