package job

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// reader turns YAML into the values that Vertex.Keys describes, and notes the line of each key.
type reader struct {
	lookup   func(string) (string, bool)
	lines    map[string]int
	problems Problems
	// size counts what has been read, an alias each time that it is used.
	size int
}

func (r *reader) fail(line int, path, cause, fix string) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, Problem{Line: line, Path: path, Cause: cause, Fix: fix})
	}
}

func (r *reader) document(text []byte) any {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var first, second yaml.Node
	err := decoder.Decode(&first)
	if err == nil {
		if err = decoder.Decode(&second); err == nil && second.Content[0].ShortTag() != "!!null" {
			r.fail(second.Line, "", "a second document starts here", "remove the --- and put what follows in a file of its own")
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.syntaxError(text, err)
	}
	if len(r.problems) > 0 || len(first.Content) == 0 {
		return nil
	}
	r.lines[""] = first.Content[0].Line
	value := r.value(first.Content[0], "", 0)
	if r.size > MaxBytes {
		r.problems = Problems{tooLarge}
	}
	return value
}

// pitfalls are the usual causes of a syntax error, as they look on its line or one nearby.
var pitfalls = []struct {
	sign *regexp.Regexp
	fix  string
}{
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile("^```"), "remove the lines of ``` that came with the text"},
	{regexp.MustCompile(`^[^"']*\x{A0}`), "type the spaces again: some are no-break spaces, as copied from a web page"},
	{regexp.MustCompile(`[\[{][^"']*\$\{`), `inside { } or [ ], put a variable in quotes: "${NAME}"`},
	{regexp.MustCompile(`"[^"]*\\[^"\\nt]`), "put text that has backslashes in single quotes"},
	{regexp.MustCompile(`: +([!*&%@]|[^"'{\[]*( \? |\w\[))`), "put the value in quotes"},
}

func (r *reader) syntaxError(text []byte, err error) {
	line, cause := 0, err.Error()
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
		line, cause = cmp.Or(syntax.ContextMark.Line, syntax.Mark.Line), syntax.Message
	}
	cause = "not valid YAML: " + cause
	// The parser names the line on which the broken construct starts, or one beside it.
	lines := bytes.Split(text, []byte("\n"))
	for at := max(line-1, 1); at <= min(line+1, len(lines)); at++ {
		for _, pitfall := range pitfalls {
			if pitfall.sign.Match(lines[at-1]) {
				r.fail(at, "", cause, pitfall.fix)
				return
			}
		}
	}
	r.fail(line, "", cause, "check the indentation, brackets and quotes from here on")
}

func (r *reader) value(node *yaml.Node, path string, depth int) any {
	if r.size += len(node.Value) + 1; r.size > MaxBytes {
		return nil
	}
	if depth > maxDepth {
		r.fail(node.Line, "", fmt.Sprintf("values are nested more than %d deep", maxDepth), "")
		return nil
	}
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" {
		r.fail(node.Line, path, fmt.Sprintf("YAML takes %q for a tag", node.Tag), "put the value in quotes")
	}
	switch node.Kind {
	case yaml.AliasNode:
		return r.value(node.Alias, path, depth+1)
	case yaml.MappingNode:
		return r.mapping(node, path, depth)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			at := joinKeys(path, strconv.Itoa(i))
			r.lines[at] = item.Line
			list[i] = r.value(item, at, depth+1)
		}
		return list
	}
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return strings.EqualFold(node.Value, "true")
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(node.Value)):
		return json.Number(node.Value)
	}
	return r.expand(node, path)
}

func (r *reader) mapping(node *yaml.Node, path string, depth int) Mapping[any] {
	entries, seen := Mapping[any]{}, map[string]int{}
	var merged []any
	for i := 0; i < len(node.Content) && r.size <= MaxBytes; i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		at := joinKeys(path, key.Value)
		r.size += len(key.Value)
		switch {
		case key.Kind != yaml.ScalarNode || len(key.Value) > maxKeyBytes:
			r.fail(key.Line, path, fmt.Sprintf("a key must be plain text of at most %d bytes", maxKeyBytes), "")
		case strings.Contains(key.Value, ":\u00a0") || strings.HasPrefix(key.Value, "\u00a0"):
			r.fail(key.Line, path, "the line has a no-break space, as copied from a web page", "type its spaces again")
		case key.ShortTag() == "!!merge":
			merged = append(merged, listOf(r.value(value, path, depth+1))...)
		case seen[key.Value] != 0:
			r.fail(key.Line, at, fmt.Sprintf("duplicate key, already on line %d", seen[key.Value]), "rename or remove one")
		default:
			seen[key.Value], r.lines[at] = key.Line, key.Line
			entries = append(entries, Entry[any]{key.Value, r.value(value, at, depth+1)})
		}
	}
	for _, value := range merged {
		defaults, ok := value.(Mapping[any])
		if !ok {
			r.fail(node.Line, path, "<< merges only mappings", "")
		}
		for _, entry := range defaults {
			if seen[entry.Key] == 0 {
				entries, seen[entry.Key] = append(entries, entry), node.Line
			}
		}
	}
	return entries
}

var variable = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^{}]*)?\})?`)

// expand fills in variables. What they hold is never parsed or expanded again.
func (r *reader) expand(node *yaml.Node, path string) string {
	return variable.ReplaceAllStringFunc(node.Value, func(use string) string {
		parts := variable.FindStringSubmatch(use)
		name, fallback := parts[1], parts[2]
		if name == "" {
			if use == "${" {
				r.fail(node.Line, path, "a variable is malformed", "write ${NAME} or ${NAME:-default}, or $${ for a literal ${")
			}
			return "${"
		}
		value, set := r.lookup(name)
		switch {
		case value == "" && fallback != "":
			value = fallback[len(":-"):]
		case !set:
			r.fail(node.Line, path, "the variable "+name+" is not set", "set it, or give a default: ${"+name+":-value}")
		case !utf8.ValidString(value):
			r.fail(node.Line, path, "the variable "+name+" is not UTF-8 text", "")
		}
		if r.size += len(value); r.size > MaxBytes {
			return ""
		}
		return value
	})
}
