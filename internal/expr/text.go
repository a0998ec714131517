package expr

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// textFunction is a builtin of one text. Its result's bytes, if any, are in the text or in room.
type textFunction func(text []byte, room *[]byte) tuple.Value

// textFunctions are the builtins that are computed by column, with the results of expr-lang's own.
var textFunctions = map[string]textFunction{
	"len":   func(text []byte, _ *[]byte) tuple.Value { return tuple.OfInt(int64(utf8.RuneCount(text))) },
	"trim":  func(text []byte, _ *[]byte) tuple.Value { return tuple.OfText(bytes.TrimSpace(text)) },
	"lower": recase(unicode.ToLower),
	"upper": recase(unicode.ToUpper),
}

func recase(change func(rune) rune) textFunction {
	var ascii [utf8.RuneSelf]byte
	for c := range ascii {
		ascii[c] = byte(change(rune(c)))
	}
	return func(text []byte, room *[]byte) tuple.Value {
		out := (*room)[:0]
		for len(text) > 0 {
			if text[0] < utf8.RuneSelf {
				out, text = append(out, ascii[text[0]]), text[1:]
				continue
			}
			r, size := utf8.DecodeRune(text)
			out, text = utf8.AppendRune(out, change(r)), text[size:]
		}
		*room = out
		return tuple.OfText(out)
	}
}

// onText passes null on, and leaves whatever else is not text to the virtual machine.
func onText(f textFunction) func(tuple.Value) (tuple.Value, error) {
	var room []byte
	return func(v tuple.Value) (tuple.Value, error) {
		switch v.Kind {
		case tuple.Null:
			return v, nil
		case tuple.String:
			return f(v.Bytes, &room), nil
		}
		return v, errKinds
	}
}
