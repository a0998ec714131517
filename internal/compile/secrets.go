package compile

import (
	"cmp"
	"errors"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator"
)

// Hiding a shorter text than this would garble messages, as a header of "1" would every address.
// A secret is hidden however short it is.
const shortestHidden = 4

// credentials learns, as a vertex's keys are decoded, which texts must never be shown.
type credentials struct {
	mu sync.Mutex
	// literals are the values of confidential keys, and hidden every spelling of those and of secrets, longest first.
	literals, hidden []string
	hasSecrets       bool
}

// confidant decodes a vertex with one node's secrets.
type confidant struct {
	*credentials
	read func(name string) (string, error)
}

func (c confidant) Secret(name string) (string, error) {
	text, err := c.read(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hasSecrets = true; err == nil && !job.IsSecret(text) {
		c.hide(1, text)
		c.hideParts(text, true)
		// A subprocess's output is logged a line at a time.
		for line := range strings.Lines(text) {
			c.hide(shortestHidden, strings.TrimSpace(line))
		}
	}
	return text, err
}

func (c *credentials) Literal(text string, confidential bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hideParts(text, confidential); confidential {
		c.literals = union(c.literals, []string{text})
	}
}

// hideParts covers what another system may quote by itself: a URL's credential, or the token that follows "Bearer".
func (c *credentials) hideParts(text string, confidential bool) {
	if parsed, err := url.Parse(text); err == nil && parsed.Host != "" {
		password, hasPassword := parsed.User.Password()
		if c.hide(shortestHidden, password, parsed.Query().Get("password")); !hasPassword && parsed.Scheme == "nats" {
			c.hide(shortestHidden, parsed.User.Username())
		}
	}
	if _, token, _ := strings.Cut(text, " "); confidential {
		c.hide(shortestHidden, text, token)
	} else if job.RedactURL(text) != text {
		c.hide(shortestHidden, text)
	}
}

func (c *credentials) hide(shortest int, texts ...string) {
	for _, text := range texts {
		if quoted := strconv.Quote(text); len(text) >= shortest {
			c.hidden = union(c.hidden, []string{text, quoted[1 : len(quoted)-1], url.QueryEscape(text)})
		}
	}
	slices.SortStableFunc(c.hidden, func(a, b string) int { return len(b) - len(a) })
}

func (c *credentials) conceal(message string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, text := range c.hidden {
		message = strings.ReplaceAll(message, text, job.Redacted)
	}
	return message
}

// credentialsOf reports false if the vertex's keys cannot be decoded, and so may hold others.
func credentialsOf(written *job.Vertex) (*credentials, bool) {
	found := &credentials{}
	v := vertex{Vertex: written.Confiding(confidant{found, func(name string) (string, error) { return job.StandIn(name), nil }})}
	return found, v.configure() == nil
}

// keepSecrets has each vertex with secrets bound again whenever a task opens, with those of the task's node.
// So the graph, and all that the cluster stores of it, knows only their names.
func (c *compilation) keepSecrets() {
	for _, v := range c.vertices {
		found, _ := credentialsOf(v.Vertex)
		if found.hasSecrets || len(found.hidden) > 0 {
			v.built.Conceal = found.conceal
		}
		if found.hasSecrets {
			v.revealOnOpen(found, c.setting)
		}
	}
}

func (v *vertex) revealOnOpen(found *credentials, setting connector.Setting) {
	switch {
	case v.built.Source != nil:
		v.built.Source.Open = func(env connector.SourceEnv) (connector.Source, error) {
			twin, err := v.revealed(confidant{found, env.Host.Secrets.Read}, setting)
			if err != nil {
				return nil, err
			}
			return twin.built.Source.Open(env)
		}
	case v.built.Sink != nil:
		v.built.Sink.Open = func(env connector.SinkEnv) (connector.Sink, error) {
			twin, err := v.revealed(confidant{found, env.Host.Secrets.Read}, setting)
			if err != nil {
				return nil, err
			}
			return twin.built.Sink.Open(env)
		}
	default:
		v.built.Operator.Open = func(env operator.Env) (operator.Operator, error) {
			twin, err := v.revealed(confidant{found, env.Secret}, setting)
			if err != nil {
				return nil, err
			}
			return twin.built.Operator.Open(env)
		}
	}
}

func (v *vertex) revealed(c confidant, setting connector.Setting) (*vertex, error) {
	twin := *v
	twin.Vertex = v.Confiding(c)
	if err := twin.configure(); err != nil {
		return nil, err
	}
	if err := twin.plan(setting); err != nil {
		// The cause is left out, since it may quote a part of the secret, which could not be recognised.
		blamed := &job.KeyError{}
		errors.As(err, &blamed)
		return nil, &job.KeyError{Key: blamed.Key, Cause: "it is not valid once this node's secrets are filled in",
			Fix: cmp.Or(blamed.Fix, "check their files")}
	}
	if !reflect.DeepEqual(twin.out, v.out) {
		return nil, connector.Fail(errors.New("a secret changes the fields that the vertex gives; write out the keys that decide them"))
	}
	return &twin, nil
}

// Redacted returns a job that may be shown or exported: without its passwords, headers, URLs' credentials and files.
func Redacted(j *job.Job) *job.Job {
	shown := *j
	shown.Vertices = slices.Clone(j.Vertices)
	for i := range shown.Vertices {
		v := &shown.Vertices[i]
		found, known := credentialsOf(v)
		v.Keys = job.Redact(v.Keys, func(text string) bool { return !known || slices.Contains(found.literals, text) })
		v.Attachments = nil
	}
	return &shown
}
