package format

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/currency"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// amount is a number as it is set out for people, such as ($1,200.50), taken apart.
type amount struct {
	digits, unit string
	negative     bool
}

// typeset respells the minus sign, and what spreadsheets and web pages put between groups of digits.
var typeset = strings.NewReplacer("\u2212", "-", "\u2013", "-",
	"\u00a0", " ", "\u202f", " ", "\u2009", " ", "'", " ", "\u2019", " ")

var errNoNumber = errors.New("is not a number; if it means no value, list it under missing")

func amountOf(text string) (a amount, ok bool) {
	text = strings.TrimSpace(typeset.Replace(text))
	first, last := strings.IndexFunc(text, isDigit), strings.LastIndexFunc(text, isDigit)
	if first < 0 {
		// An accountant's zero is a dash beside the currency.
		before, after, dashed := strings.Cut(text, "-")
		return amount{digits: "0", unit: strings.TrimSpace(before + after)}, dashed && isCurrency(strings.TrimSpace(before+after))
	}
	if first > 0 && strings.Contains(".,", text[first-1:first]) {
		// It is the decimal mark in $.50, and the end of the unit in Rs.50.
		switch lead, _ := utf8.DecodeLastRuneInString(text[:first-1]); {
		case first == 1 || strings.ContainsRune("$+-( ", lead):
			first--
		case unicode.Is(unicode.Sc, lead):
			return a, false
		}
	}
	a.digits = text[first : last+1]
	before, after := text[:first], text[last+1:]
	switch {
	case strings.Contains(before, "(") && strings.Contains(after, ")"):
		a.negative, before, after = true, strings.Replace(before, "(", "", 1), strings.Replace(after, ")", "", 1)
	case strings.Contains(before, "-"):
		a.negative, before = true, strings.Replace(before, "-", "", 1)
	case strings.Contains(before, "+"):
		before = strings.Replace(before, "+", "", 1)
	case after == "-" || strings.HasPrefix(after, "- "):
		a.negative, after = true, after[1:]
	}
	before, after = strings.TrimSpace(before), strings.TrimSpace(after)
	a.unit = before + after
	return a, (before == "" || after == "") && !strings.ContainsAny(a.unit, "+-()")
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

// countries are those that come before a currency's sign. Any other letter may be a multiple, as in 5 M€.
var countries = []string{"", "A", "AU", "C", "CA", "CN", "HK", "JP", "MX", "NT", "NZ", "R", "S", "SG", "US"}

// isCurrency is true of a sign such as € or US$, and of a code such as CHF.
func isCurrency(unit string) bool {
	if sign, size := utf8.DecodeLastRuneInString(unit); unicode.Is(unicode.Sc, sign) {
		return slices.Contains(countries, unit[:len(unit)-size])
	}
	_, err := currency.ParseISO(unit)
	return err == nil && unit == strings.ToUpper(unit)
}

// parseAmount is the slow way to read a declared number, for those that the quick one has refused.
func (d *Decoder) parseAmount(slot int, text string) (tuple.Value, error) {
	a, ok := amountOf(text)
	if !ok {
		return tuple.Value{}, errNoNumber
	}
	number, err := d.parseDigits(a)
	if err != nil || a.unit == "" {
		return number, err
	}
	listed := slices.Contains(d.input.Units, a.unit)
	if !listed && !isCurrency(a.unit) {
		return number, fmt.Errorf("is not a number; to drop its unit, add units: [%.20q] beside fields", a.unit)
	}
	// Amounts in two currencies would be added up as if they were in one.
	first := cmp.Or(d.units[slot], a.unit)
	if d.units[slot] = first; a.unit != first && (!listed || !slices.Contains(d.input.Units, first)) {
		return number, fmt.Errorf("is in %s, and earlier rows in %s; to read them alike, list both under units", a.unit, first)
	}
	return number, nil
}

func (d *Decoder) parseDigits(a amount) (tuple.Value, error) {
	mark, stated := byte('.'), d.input.Decimal != ""
	switch comma := strings.Contains(a.digits, ","); {
	case !stated && (a.unit != "" || comma != d.table.commas) && mayBeGrouped([]byte(a.digits)):
		return tuple.Value{}, errTwoReadings
	case d.input.Decimal == ",", d.table.commas && comma:
		mark = ','
	}
	if a.negative {
		a.digits = "-" + a.digits
	}
	number, ok := tuple.ParseNumber(withDecimalPoint([]byte(a.digits), mark, true, &d.spare))
	switch {
	case ok:
		return number, nil
	case !stated && strings.ContainsAny(a.digits, ",."):
		return number, errors.New(`is not a number; if it has another decimal mark, set decimal: "," or "."`)
	}
	return number, errNoNumber
}

var errTwoReadings = errors.New(`has two readings; set decimal: "." or "," to say which is the decimal mark`)

// mayBeGrouped reports whether a number such as 1.234 or 1,234 may as well be a whole one.
func mayBeGrouped(digits []byte) bool {
	mark := skipDigits(digits, 0)
	return mark > 0 && mark <= 3 && digits[0] != '0' && (at(digits, mark) == '.' || at(digits, mark) == ',') &&
		len(digits) == mark+4 && skipDigits(digits, mark+1) == len(digits)
}
