package http

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

var placeholder = regexp.MustCompile(`\{\{\s*([^{}"]+?)\s*\}\}`)

// spelling is how a value is written at one place of a request, so that it stays one value there.
type spelling int

const (
	asText spelling = iota
	inURL
	asJSON
	inJSONString
)

// part is fixed text, and then a field's value, if it names one.
type part struct {
	text, field string
	column      int
	spelling    spelling
}

type template []part

func (t template) with(text string) template { return append(t, part{text: text}) }

func (t template) withPlaceholders(text string, s spelling) template {
	for {
		at := placeholder.FindStringSubmatchIndex(text)
		if at == nil {
			return t.with(spellFixed(text, s))
		}
		t, text = append(t, part{text: spellFixed(text[:at[0]], s), field: text[at[2]:at[3]], spelling: s}), text[at[1]:]
	}
}

func spellFixed(text string, s spelling) string {
	if s == inJSONString {
		quoted := format.AppendJSON(nil, tuple.OfString(text))
		return string(quoted[1 : len(quoted)-1])
	}
	return text
}

// withJSON adds a value of the job file as JSON. A placeholder that is a whole string keeps its value's type.
func (t template) withJSON(value any) template {
	switch value := value.(type) {
	case string:
		if whole := placeholder.FindStringSubmatch(value); whole != nil && whole[0] == value {
			return append(t, part{field: whole[1], spelling: asJSON})
		}
		return t.with(`"`).withPlaceholders(value, inJSONString).with(`"`)
	case []any:
		t = t.with("[")
		for i, item := range value {
			t = t.with(comma(i)).withJSON(item)
		}
		return t.with("]")
	case job.Mapping[any]:
		t = t.with("{")
		for i, entry := range value {
			t = t.with(comma(i) + `"` + spellFixed(entry.Key, inJSONString) + `":`).withJSON(entry.Value)
		}
		return t.with("}")
	}
	text, _ := json.Marshal(value)
	return t.with(string(text))
}

func comma(position int) string { return ","[:min(position, 1)] }

// bodyTemplate takes text that looks like JSON for JSON, so that a value cannot break out of its quotes there either.
func bodyTemplate(body any) (t template, isJSON bool, err error) {
	text, isText := body.(string)
	if !isText {
		return t.withJSON(body), true, nil
	}
	if shape := strings.TrimSpace(placeholder.ReplaceAllString(text, "0")); !looksLikeJSON.MatchString(shape) {
		return t.withPlaceholders(text, asText), false, nil
	}
	var whole job.Mapping[any]
	if err := json.Unmarshal([]byte(`{"body":`+text+`}`), &whole); err != nil || len(whole) != 1 {
		return nil, false, &job.KeyError{Cause: "it looks like JSON, and is not valid",
			Fix: `put each placeholder in quotes, as in {"count": "{{n}}"}; it keeps its type`}
	}
	return t.withJSON(whole[0].Value), true, nil
}

var looksLikeJSON = regexp.MustCompile(`(?s)^(\{.*\}|\[.*\])$`)

func (t template) fields() (names []string) {
	for _, p := range t {
		if p.field != "" {
			names = append(names, p.field)
		}
	}
	return names
}

func (t template) bind(in tuple.Stream) error {
	for i, p := range t {
		if t[i].column = in.Schema.Index(p.field); p.field != "" && t[i].column < 0 {
			return &job.KeyError{Cause: "there is no field " + strconv.Quote(p.field), Fix: job.Suggest(p.field, in.Fields)}
		}
	}
	return nil
}

func (t template) fill(dst []byte, b *tuple.Batch, row int, scratch *[]byte) []byte {
	for _, p := range t {
		if dst = append(dst, p.text...); p.field == "" {
			continue
		}
		switch v := b.Columns[p.column].Value(row); p.spelling {
		case asText:
			dst = tuple.AppendText(dst, v)
		case asJSON:
			dst = format.AppendJSON(dst, v)
		case inJSONString:
			*scratch = tuple.AppendText((*scratch)[:0], v)
			quote := len(dst)
			dst = format.AppendJSON(dst, tuple.OfText(*scratch))
			dst = append(dst[:quote], dst[quote+1:len(dst)-1]...)
		case inURL:
			*scratch = tuple.AppendText((*scratch)[:0], v)
			dst = append(dst, strings.ReplaceAll(url.QueryEscape(string(*scratch)), "+", "%20")...)
		}
	}
	return dst
}
