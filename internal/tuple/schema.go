package tuple

import (
	"maps"
	"slices"
	"strings"
)

// Hidden columns travel like any other, but only as far as some vertex needs them, and are never written out.
// Their names start with a byte that no field of a user has.
const (
	// EventTime is the tuple's moment, of kind Time.
	EventTime = "\x00time"
	// Origin and Line say where a tuple was read, for its reject: a String and an Int.
	Origin = "\x00origin"
	Line   = "\x00line"
	// Record is the whole tuple as one JSON object, for inputs whose fields are known only once they are read.
	// A sink writes its members in order, with the Written columns replacing or following them.
	Record = "\x00record"
	// Replay carries a reject's member of that name to the job's store.
	Replay = "\x00replay"
)

// IsHidden reports whether a column is the engine's and not the user's.
func IsHidden(name string) bool { return strings.HasPrefix(name, "\x00") }

// Field describes one column.
type Field struct {
	Name string
	// Kind is what every value that is not null is known to be; Null if that is unknown.
	Kind Kind
	// Written columns are part of the output. The others only repeat a member of Record, or are hidden.
	Written bool
}

// Schema names the columns of a batch.
type Schema []Field

// Index is the position of a column, or -1.
func (s Schema) Index(name string) int {
	return slices.IndexFunc(s, func(f Field) bool { return f.Name == name })
}

// Needs is the set of columns that later vertices read. Needing Record means needing every field of the user's.
type Needs map[string]bool

// With returns a copy of n that also holds names.
func (n Needs) With(names ...string) Needs {
	more := make(Needs, len(n)+len(names))
	maps.Copy(more, n)
	for _, name := range names {
		more[name] = true
		delete(more, optionalMark+name)
	}
	return more
}

// optionalMark makes a hidden name, so that operators hand it on with their needs.
const optionalMark = "\x00optional "

// WithOptional is With for fields that the input need not have. A source that knows its fields insists on the others.
func (n Needs) WithOptional(names ...string) Needs {
	more := n.With()
	for _, name := range names {
		if !n[name] && !IsHidden(name) {
			more[optionalMark+name] = true
		}
		more[name] = true
	}
	return more
}

// Optional reports whether a field was asked for with WithOptional.
func (n Needs) Optional(name string) bool { return n[optionalMark+name] }

// Without returns a copy of n that lacks names.
func (n Needs) Without(names ...string) Needs {
	less := n.With()
	for _, name := range names {
		delete(less, name)
	}
	return less
}

// Has reports whether a column is read, by name or as part of the whole tuple.
func (n Needs) Has(name string) bool { return n[name] || n[Record] && !IsHidden(name) }

// Names lists the columns needed by name, in an order that is the same on every node.
func (n Needs) Names() []string { return slices.Sorted(maps.Keys(n)) }

// Stream is what is known about a vertex's output when the job is compiled.
type Stream struct {
	Schema Schema
	// Fields names every field that the tuples have, in use or not; if Open, they may have others too.
	Fields []string
	Open   bool
	// Finite streams end.
	Finite bool
	// Timed streams take their time from the data, not from its arrival.
	Timed bool
	// Windowed rows each belong to one closed window, named by window_start and window_end.
	Windowed bool
	// Revised streams restate a key's row as it changes; Running names the fields that accumulate from row to row.
	Revised bool
	Running []string
}

// Reject is a tuple that a vertex could not process.
type Reject struct {
	Cause string
	// Origin is a file or another input, and Line its line from 1; either may be unknown.
	Origin string
	Line   int64
	Raw    []byte
	// Replay is what package format needs to make the tuple again. Without it, the reject cannot be replayed.
	Replay []byte
}

// RejectSchema is the layout of a stream of rejects.
var RejectSchema = Schema{
	{Name: "id", Kind: String, Written: true},
	{Name: "vertex", Kind: String, Written: true},
	{Name: "cause", Kind: String, Written: true},
	{Name: "origin", Kind: String, Written: true},
	{Name: "raw", Kind: String, Written: true},
	{Name: EventTime, Kind: Time},
	{Name: Replay, Kind: String},
}
