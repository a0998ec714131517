package job

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Redacted stands where a credential was.
const Redacted = "[redacted]"

// Confidant takes part in decoding a vertex's keys.
type Confidant interface {
	// Secret returns the text that {secret: NAME} stands for.
	Secret(name string) (string, error)
	// Literal is told each text that the job itself holds, and whether its field is tagged `secret:"true"`.
	Literal(text string, confidential bool)
}

// Confiding returns a copy of the vertex whose Decode consults c.
func (v *Vertex) Confiding(c Confidant) *Vertex {
	confiding := *v
	confiding.confidant = c
	return &confiding
}

// StandIn is what a secret decodes to until a task opens.
func StandIn(name string) string { return "{secret:" + name + "}" }

// IsSecret reports whether text is a secret's StandIn, and so cannot be checked yet.
func IsSecret(text string) bool {
	return strings.HasPrefix(text, "{secret:") && strings.HasSuffix(text, "}")
}

// decoding says what may become of a secret at one place among the keys. The zero value allows none.
type decoding struct {
	confidant Confidant
	// Secrets are taken at any key of a connector, but only below a confidential key of an operator: its other keys
	// shape the graph, which every node must compile alike, and could put the secret into tuples.
	ofVertex, anywhere, confidential bool
}

func (d decoding) below(field reflect.StructField) decoding {
	d.confidential = d.confidential || field.Tag.Get("secret") == "true"
	return d
}

func (d decoding) takesSecrets() bool { return d.ofVertex && (d.anywhere || d.confidential) }

func isReference(value any) bool {
	keys, _ := value.(Mapping[any])
	return len(keys) == 1 && keys[0].Key == "secret"
}

var secretName = regexp.MustCompile(`^\w[\w.-]{0,254}$`)

// text replaces a reference with its secret. Any other value stays as it is.
func (d decoding) text(value any) (any, error) {
	if !isReference(value) {
		if text, isScalar := textOf(value); isScalar && d.confidant != nil {
			d.confidant.Literal(text, d.confidential)
		}
		return value, nil
	}
	name, _ := textOf(value.(Mapping[any])[0].Value)
	switch {
	case !d.takesSecrets():
		return nil, &KeyError{Cause: "it shapes the job, so it cannot be a secret", Fix: "write it out, or use ${NAME}"}
	case !secretName.MatchString(name):
		return nil, &KeyError{Key: "secret", Cause: "that is not the name of a secret",
			Fix: "name a file in --secrets-dir, with letters, digits, _, - and ."}
	case d.confidant == nil:
		return StandIn(name), nil
	}
	return d.confidant.Secret(name)
}

// eachLeaf copies a value, with each scalar and each reference replaced.
func eachLeaf(value any, replace func(any) (any, error)) (_ any, err error) {
	switch nested := value.(type) {
	case []any:
		list := slices.Clone(nested)
		for i := range list {
			if list[i], err = eachLeaf(list[i], replace); err != nil {
				return nil, Blame(fmt.Sprint(i), err)
			}
		}
		return list, nil
	case Mapping[any]:
		if !isReference(nested) {
			return eachValue(nested, replace)
		}
	}
	return replace(value)
}

func eachValue(keys Mapping[any], replace func(any) (any, error)) (_ Mapping[any], err error) {
	keys = slices.Clone(keys)
	for i := range keys {
		if keys[i].Value, err = eachLeaf(keys[i].Value, replace); err != nil {
			return nil, Blame(keys[i].Key, err)
		}
	}
	return keys, nil
}

// Both are greedy, since a password that was pasted in unescaped may hold any character.
var urlUser, urlQuery = regexp.MustCompile(`(?s)://.*@`), regexp.MustCompile(`(?s)(://.*?\?).+`)

// RedactURL hides the user, the password and the query of a URL. Other text stays as it is.
func RedactURL(text string) string {
	if query := strings.IndexByte(text, '?'); query >= 0 && strings.Contains(text[query:], "@") {
		// Which of the two is part of a credential cannot be told.
		if scheme, _, isURL := strings.Cut(text, "://"); isURL {
			return scheme + "://" + Redacted
		}
	}
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(text, "://"+Redacted+"@"), "${1}"+Redacted)
}

// Redact returns the keys without the credentials of URLs, and without the texts that are confidential.
func Redact(keys Mapping[any], confidential func(text string) bool) Mapping[any] {
	var redact func(any) (any, error)
	redact = func(value any) (any, error) {
		if isReference(value) {
			// It may also be a header that is named secret.
			return eachValue(value.(Mapping[any]), redact)
		} else if text, isScalar := textOf(value); isScalar && confidential(text) {
			return Redacted, nil
		} else if RedactURL(text) != text {
			return RedactURL(text), nil
		}
		return value, nil
	}
	keys, _ = eachValue(keys, redact)
	return keys
}
