package job

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// KeyError blames one key of a vertex, so that the message can give its line.
type KeyError struct {
	// Key is a dotted path below the vertex, such as window.size; empty blames the vertex.
	Key   string
	Cause string
	// Fix says what to write instead; it may be empty.
	Fix string
}

func (e *KeyError) Error() string {
	text := e.Cause
	if e.Key != "" {
		text = fmt.Sprintf("%s: %s", e.Key, text)
	}
	if e.Fix != "" {
		text += "; " + e.Fix
	}
	return text
}

// Blame returns err as a *KeyError below key. A nil error stays nil.
func Blame(key string, err error) error {
	if err == nil {
		return nil
	}
	var inner *KeyError
	if !errors.As(err, &inner) {
		return &KeyError{Key: key, Cause: err.Error()}
	}
	return &KeyError{Key: joinKeys(key, inner.Key), Cause: inner.Cause, Fix: inner.Fix}
}

func joinKeys(outer, inner string) string {
	if outer == "" || inner == "" {
		return outer + inner
	}
	return outer + "." + inner
}

// Problem is one thing that is wrong with a job, or worth a warning.
type Problem struct {
	// Line counts from 1; 0 is unknown.
	Line int `json:"line,omitempty"`
	// Path is the dotted path of the key at fault, such as operators.words.pattern.
	Path  string `json:"path,omitempty"`
	Cause string `json:"cause"`
	Fix   string `json:"fix,omitempty"`
}

// String is one line that is safe to print on a terminal.
func (p Problem) String() string {
	var text strings.Builder
	if p.Line > 0 {
		fmt.Fprintf(&text, "line %d: ", p.Line)
	}
	for _, r := range (&KeyError{Key: p.Path, Cause: p.Cause, Fix: p.Fix}).Error() {
		if unicode.IsGraphic(r) {
			text.WriteRune(r)
		} else {
			text.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return text.String()
}

// Problems is the error of an invalid job.
type Problems []Problem

const maxProblems = 50

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i := range p {
		lines[i] = p[i].String()
	}
	return strings.Join(lines, "\n")
}

// Add notes err, which may be a *KeyError or nil, below path.
func (p *Problems) Add(path string, err error) {
	if blamed, ok := errors.AsType[*KeyError](Blame(path, err)); ok {
		p.Note(blamed.Key, blamed.Cause, blamed.Fix)
	}
}

// Note adds a problem, unless there are more already than anyone would read.
func (p *Problems) Note(path, cause, fix string) {
	if len(*p) < maxProblems {
		*p = append(*p, Problem{Path: path, Cause: cause, Fix: fix})
	}
}

// Err is p, or nil if it is empty.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p
}

// Path is where the vertex stands in its file.
func (v *Vertex) Path() string { return string(v.Role) + "s." + v.Name }

// Line is the line of a key or, if the file lacks it, of the nearest key above it.
func (f *File) Line(path string) int {
	for f.lines[path] == 0 && path != "" {
		path = path[:max(0, strings.LastIndexByte(path, '.'))]
	}
	return f.lines[path]
}

// Locate gives problems their lines, and sorts them by those.
func (f *File) Locate(problems Problems) Problems {
	for i := range problems {
		if problems[i].Line == 0 {
			problems[i].Line = f.Line(problems[i].Path)
		}
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return a.Line - b.Line })
	return problems
}
