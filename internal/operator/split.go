package operator

import (
	"cmp"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// nonSpaceRun matches runs of what unicode.IsSpace refuses.
const nonSpaceRun = `[^\s\v\x{85}\p{Z}]+`

// Split emits one tuple for each match of a pattern in a text.
type Split struct {
	Field   string `key:"field" doc:"The field that holds the text." required:"true"`
	As      string `key:"as" doc:"The field that gets each match; if absent, the same one."`
	Pattern string `key:"pattern" doc:"A regular expression for the pieces; if absent, runs of non-space."`
	Lower   bool   `key:"lower" doc:"Turns each match into lower case."`
}

func (s *Split) as() string { return cmp.Or(s.As, s.Field) }

// Preserves implements Preserver.
func (s *Split) Preserves(field string) bool { return field != s.as() }

// Needs implements Config.
func (s *Split) Needs(later tuple.Needs) (tuple.Needs, error) {
	return later.Without(s.as()).With(s.Field), cmp.Or(checkFieldNames("field", s.Field), checkFieldNames("as", s.as()))
}

// Bind implements Config.
func (s *Split) Bind(in tuple.Stream, later tuple.Needs) (*Plan, error) {
	pattern, err := regexp.Compile(cmp.Or(s.Pattern, nonSpaceRun))
	if err != nil {
		return nil, job.Blame("pattern", err)
	}
	fan, out, err := bindFanout(in, later, s.Field, s.as(), tuple.String)
	if err != nil {
		return nil, err
	}
	class := classOf(pattern)
	return &Plan{Out: out, Open: func(env Env) (Operator, error) {
		return &splitting{fanout: fan, env: env, pattern: pattern, class: class, lower: s.Lower}, nil
	}}, nil
}

type splitting struct {
	fanout
	env     Env
	pattern *regexp.Regexp
	class   *runeClass
	lower   bool

	// spans point into lowered if lower is set, and otherwise into the input.
	spans   []uint64
	lowered []byte
	rows    []int32
	kinds   []tuple.Kind
	spelled tuple.Column
}

func (s *splitting) Process(b *tuple.Batch) {
	if s.from < 0 {
		return
	}
	texts := s.asText(&b.Columns[s.from])
	carries := s.carries()
	for row, kind := range texts.Kinds {
		if kind == tuple.Null {
			continue
		}
		s.scan(texts, row)
		for carries && len(s.rows) < len(s.spans) {
			s.rows = append(s.rows, int32(row))
		}
		// Stopping a little short lets most lines end within the batch, with no small one for the rest.
		if len(s.spans) >= tuple.BatchRows-tuple.BatchRows/16 || len(s.lowered) >= tuple.BatchBytes {
			s.send(b, texts)
		}
	}
	s.send(b, texts)
}

// asText spells out the values that are not text, so that a number in a JSON field is split like any other word.
func (s *splitting) asText(in *tuple.Column) *tuple.Column {
	if !slices.ContainsFunc(in.Kinds, func(k tuple.Kind) bool { return k != tuple.Null && !k.HasBytes() }) {
		return in
	}
	out := &s.spelled
	out.Reset()
	for row := range in.Kinds {
		start := len(out.Data)
		out.Data = tuple.AppendText(out.Data, in.Value(row))
		out.AppendWord(tuple.String, tuple.Span(start, len(out.Data)-start))
	}
	return out
}

func (s *splitting) scan(texts *tuple.Column, row int) {
	text, offset, first := texts.Bytes(row), int(texts.Words[row]>>32), len(s.spans)
	ascii := isASCII(text)
	if ascii && s.lower {
		offset = len(s.lowered)
		s.lowered = appendLowerASCII(s.lowered, text)
	}
	switch {
	case s.class == nil:
		for _, match := range s.pattern.FindAllIndex(text, -1) {
			if match[1] > match[0] {
				s.spans = append(s.spans, tuple.Span(offset+match[0], match[1]-match[0]))
			}
		}
	case ascii:
		s.spans = s.class.appendASCIIRuns(s.spans, text, offset)
	default:
		s.spans = s.class.appendRuns(s.spans, text, offset)
	}
	if ascii || !s.lower {
		return
	}
	// Beyond ASCII, lower case may have another length.
	for i, span := range s.spans[first:] {
		start := len(s.lowered)
		for word := texts.Data[span>>32:][:uint32(span)]; len(word) > 0; {
			r, size := utf8.DecodeRune(word)
			s.lowered, word = utf8.AppendRune(s.lowered, unicode.ToLower(r)), word[size:]
		}
		s.spans[first+i] = tuple.Span(start, len(s.lowered)-start)
	}
}

func (s *splitting) send(b *tuple.Batch, texts *tuple.Column) {
	for len(s.kinds) < len(s.spans) {
		s.kinds = append(s.kinds, tuple.String)
	}
	pieces := tuple.Column{Kinds: s.kinds[:len(s.spans)], Words: s.spans, Data: texts.Data}
	if s.lower {
		// The slack lets a table compare the last word, too, as one machine word.
		pieces.Data = append(s.lowered, make([]byte, 16)...)
		s.lowered = pieces.Data
	}
	s.emit(&s.env, b, &pieces, s.rows)
	s.spans, s.rows, s.lowered = s.spans[:0], s.rows[:0], s.lowered[:0]
}
