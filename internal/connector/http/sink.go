package http

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Sink holds the webhook's keys.
type Sink struct {
	URL      string              `key:"url" doc:"Where requests go; its path and query may hold {{field}}." required:"true" secret:"true"`
	Method   string              `key:"method" doc:"POST if absent."`
	Headers  job.Mapping[string] `key:"headers" doc:"More headers; their values may hold {{field}}." secret:"true"`
	Body     any                 `key:"body" doc:"Text, or a mapping to send as JSON, with {{field}}; the tuple as JSON if absent."`
	Batch    *int                `key:"batch" doc:"Sends up to this many tuples in a request, as a JSON array."`
	Timeout  *job.Duration       `key:"timeout" doc:"How long a request may take; 10s if absent."`
	Delivery string              `key:"delivery" doc:"Only at-least-once."`
}

const defaultTimeout, maxBatch = 10 * time.Second, 100_000

// form is a request with places for a tuple's values.
type form struct {
	method  string
	url     template
	names   []string
	headers []template
	// body is nil if it is the whole tuple.
	body   template
	isJSON bool
	// batch is 0 if each tuple is a request of its own, and not a list of one.
	batch   int
	timeout time.Duration
}

func (c *Sink) form() (f *form, err error) {
	f = &form{method: strings.ToUpper(cmp.Or(c.Method, http.MethodPost)), isJSON: true, timeout: defaultTimeout}
	f.url = f.url.withPlaceholders(c.URL, inURL)
	for _, header := range c.Headers {
		f.names = append(f.names, http.CanonicalHeaderKey(header.Key))
		f.headers = append(f.headers, template{}.withPlaceholders(header.Value, asText))
	}
	if c.Batch != nil && *c.Batch > 1 {
		f.batch = *c.Batch
	}
	if c.Timeout != nil {
		f.timeout = time.Duration(*c.Timeout)
	}
	if c.Body != nil {
		f.body, f.isJSON, err = bodyTemplate(c.Body)
	}
	return f, job.Blame("body", err)
}

// Needs implements connector.SinkConfig. The whole tuple is what a reject keeps.
func (c *Sink) Needs() tuple.Needs {
	f, _ := c.form()
	return tuple.Needs{}.With(tuple.Record, tuple.Origin, tuple.Line).With(slices.Concat(append(f.headers, f.url, f.body)...).fields()...)
}

// Bind implements connector.SinkConfig.
func (c *Sink) Bind(in tuple.Stream, use connector.Use) (*connector.SinkPlan, error) {
	f, err := c.form()
	if err = cmp.Or(err, c.check(f), job.Blame("url", f.url.bind(in)), job.Blame("body", f.body.bind(in))); err != nil {
		return nil, err
	}
	for i, header := range c.Headers {
		if err := cmp.Or(f.checkHeader(f.names[i], header.Value), f.headers[i].bind(in)); err != nil {
			return nil, job.Blame("headers."+header.Key, err)
		}
	}
	return &connector.SinkPlan{
		Signature: "webhook", Batches: f.batch > 0,
		Open: func(env connector.SinkEnv) (connector.Sink, error) {
			return newCaller(env, f, in.Schema, use.Tries), nil
		},
	}, nil
}

var methods = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodGet}

// check never quotes the URL, whose path is often the credential.
func (c *Sink) check(f *form) error {
	// With a placeholder before the path, this does not parse: a tuple may not choose who gets the credentials.
	target, err := url.Parse(placeholder.ReplaceAllString(c.URL, "{}"))
	switch {
	case !job.IsSecret(c.URL) && (err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" ||
		strings.Contains(target.RawQuery, " ")):
		return &job.KeyError{Key: "url", Cause: "it is not a URL",
			Fix: "write https://host/path, with no spaces, and {{field}} only after the host"}
	case !slices.Contains(methods, f.method) && !job.IsSecret(c.Method):
		return &job.KeyError{Key: "method", Cause: fmt.Sprintf("there is no method %q", c.Method), Fix: job.Suggest(f.method, methods)}
	case f.method == http.MethodGet && (c.Body != nil || f.batch > 0):
		return &job.KeyError{Key: "method", Cause: "GET has no body", Fix: "put the fields in url, or write POST"}
	case c.Batch != nil && (*c.Batch < 1 || *c.Batch > maxBatch):
		return &job.KeyError{Key: "batch", Cause: fmt.Sprintf("it must be from 1 to %d", maxBatch)}
	case f.batch > 0 && !f.isJSON:
		return &job.KeyError{Key: "batch", Cause: "only JSON bodies can be listed", Fix: "write body as a mapping"}
	case f.timeout <= 0:
		return &job.KeyError{Key: "timeout", Cause: "it must be more than 0"}
	case c.Delivery != "" && c.Delivery != connector.AtLeastOnce:
		return &job.KeyError{Key: "delivery", Cause: "a webhook can only be called at least once",
			Fix: "remove it, and give the receiver an id to spot repeats by"}
	}
	return nil
}

// checkHeader also makes a text body safe for the type that is declared for it.
func (f *form) checkHeader(name, value string) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
		return &job.KeyError{Cause: "it is not a valid header", Fix: "keep its name to letters, digits and -, and its value to one line"}
	case slices.Contains([]string{"Host", "Content-Length", "Transfer-Encoding", "Connection"}, name):
		return &job.KeyError{Cause: "the sink sets it by itself", Fix: "remove it"}
	case name != "Content-Type" || f.isJSON:
	case strings.Contains(strings.ToLower(value), "json") && len(f.body.fields()) > 0:
		return &job.KeyError{Cause: "body is text, in which a value could break the JSON", Fix: "write body as a mapping"}
	case strings.Contains(strings.ToLower(value), "x-www-form-urlencoded"):
		for i := range f.body {
			f.body[i].spelling = inURL
		}
	}
	return nil
}
