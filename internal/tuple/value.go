// Package tuple holds the data that flows through a job: values, columns, batches and keys.
// A batch holds no pointer per tuple, and a reused batch allocates nothing.
package tuple

import "math"

// Kind is the type of one value. The numbers are stored and sent, so they never change.
type Kind uint8

// The kinds from String on keep their content as bytes; the others fit in a word.
const (
	Null Kind = iota
	Bool
	Int
	Float
	Time    // Unix microseconds
	String  // UTF-8 text
	Decimal // exact, spelled -?digits(.digits)? with no needless leading zero
	JSON    // an array or an object, as JSON text
)

var kindNames = [...]string{"null", "bool", "int", "float", "time", "string", "decimal", "json"}

func (k Kind) String() string { return kindNames[k] }

// HasBytes reports whether a value of this kind keeps its content in Value.Bytes.
func (k Kind) HasBytes() bool { return k >= String }

// Value is one cell. Its bytes are borrowed from wherever it was read.
type Value struct {
	Kind  Kind
	Word  uint64
	Bytes []byte
}

// blankWord is the Word of a Blank. That of any other null is 0.
const blankWord = 1

// Blank is the null of a field that its record has, as an empty cell or JSON's null, and not of one that it lacks.
// The two differ only where a name could mean either of two fields, and in telling that a name is misspelt.
func Blank() Value { return Value{Word: blankWord} }

// Present reports whether a record has the field that v was read from, be it blank.
func (v Value) Present() bool { return v.Kind != Null || v.Word == blankWord }

// OfBool returns b as a value.
func OfBool(b bool) Value {
	if b {
		return Value{Kind: Bool, Word: 1}
	}
	return Value{Kind: Bool}
}

// OfInt returns n as a value.
func OfInt(n int64) Value { return Value{Kind: Int, Word: uint64(n)} }

// OfFloat returns f as a value.
func OfFloat(f float64) Value { return Value{Kind: Float, Word: math.Float64bits(f)} }

// OfTime returns a moment in Unix microseconds as a value.
func OfTime(micros int64) Value { return Value{Kind: Time, Word: uint64(micros)} }

// OfText returns text as a value, without copying it.
func OfText(text []byte) Value { return Value{Kind: String, Bytes: text} }

// OfString returns a copy of s as a value.
func OfString(s string) Value { return OfText([]byte(s)) }

// Int is the content of an Int or a Time.
func (v Value) Int() int64 { return int64(v.Word) }

// Float is the content of a Float.
func (v Value) Float() float64 { return math.Float64frombits(v.Word) }

// Bool is the content of a Bool.
func (v Value) Bool() bool { return v.Kind != Null && v.Word != 0 }

// The two ends of event time. End of input is the watermark EndOfTime.
const (
	StartOfTime int64 = math.MinInt64
	EndOfTime   int64 = math.MaxInt64
)
