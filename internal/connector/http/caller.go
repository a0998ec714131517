package http

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	// This much of an answer is read, so that its connection can be used again.
	maxAnswer    = 64 << 10
	maxRedirects = 5
	// maxValue bounds a value in a URL or a header. Past its own limit a server may just hang up, which would pass
	// for an outage that never ends.
	maxValue = 8 << 10
	// longestRetryAfter keeps a mistaken date from stopping the job for good.
	longestRetryAfter = 5 * time.Minute
)

// caller sends one request at a time, and so keeps its tuples' order.
type caller struct {
	*form
	env    connector.SinkEnv
	schema tuple.Schema
	rows   *format.RowWriter
	client *http.Client
	outage connector.Outage
	tries  int
	// targetFields are the placeholders of the URL and the headers.
	targetFields template

	text, scratch []byte
	calls         []call
}

// call is one tuple's part in a request. Output holds its members in order, each after its length.
type call struct {
	// target is the URL and then each header's value, a line each.
	target, body []byte
	// row is the tuple as a batch, for its reject.
	row []byte
}

func newCaller(env connector.SinkEnv, f *form, schema tuple.Schema, tries int) *caller {
	return &caller{
		form: f, env: env, schema: schema, rows: format.NewRowWriter(schema), tries: tries,
		targetFields: slices.DeleteFunc(slices.Concat(f.url, slices.Concat(f.headers...)), func(p part) bool { return p.field == "" }),
		outage:       connector.Outage{Context: env.Context, Waiting: env.Waiting},
		client: &http.Client{
			// It has no proxy: one from the agent's environment would see the credentials, and bring its own.
			Transport: &http.Transport{
				DialContext: (&net.Dialer{}).DialContext, ForceAttemptHTTP2: true, DisableCompression: true,
				IdleConnTimeout: idleTimeout, MaxResponseHeaderBytes: maxAnswer,
			},
			Timeout: f.timeout, CheckRedirect: checkRedirect,
		},
	}
}

// checkRedirect follows only where the same request goes to the same server. net/http would show every header but
// Authorization to any host, and turn a POST that got 301, 302 or 303 into a GET without the tuples.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host || next.Method != first.Method || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	next.Header.Del("Referer")
	return nil
}

func appendMember(dst, member []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(member))), member...)
}

func (c *caller) Encode(dst []byte, b *tuple.Batch) []byte {
	for row := range b.Len {
		if cause := c.fillTarget(b, row); cause != "" {
			c.env.Reject(format.RejectOf(c.schema, b, row, cause))
			continue
		}
		dst = appendMember(dst, c.text)
		if c.body == nil {
			c.text = c.rows.Append(c.text[:0], b, row)
		} else {
			c.text = c.body.fill(c.text[:0], b, row, &c.scratch)
		}
		dst = appendMember(dst, c.text)
		c.text = b.Encode(c.text[:0], []int32{int32(row)})
		dst = appendMember(dst, c.text)
	}
	return dst
}

// fillTarget puts a row's target in text, or says why it has none.
func (c *caller) fillTarget(b *tuple.Batch, row int) (cause string) {
	for _, p := range c.targetFields {
		if len(b.Columns[p.column].Value(row).Bytes) > maxValue {
			return fmt.Sprintf("%s has more than %d KiB, so it cannot be part of a URL or a header", p.field, maxValue>>10)
		}
	}
	c.text = c.text[:0]
	for i, p := range c.url {
		start := len(c.text) + len(p.text)
		c.text = c.url[i:i+1].fill(c.text, b, row, &c.scratch)
		// No escape keeps these from naming another resource.
		if p.field != "" && len(bytes.Trim(c.text[start:], ".")) == 0 && bytes.IndexByte(c.text, '?') < 0 {
			return fmt.Sprintf("%s is empty or only dots, so it cannot be part of the URL's path", p.field)
		}
	}
	for i, header := range c.headers {
		start := len(c.text) + 1
		c.text = header.fill(append(c.text, '\n'), b, row, &c.scratch)
		if len(header) > 1 && !httpguts.ValidHeaderFieldValue(string(c.text[start:])) {
			return fmt.Sprintf("the header %s cannot hold a line break or another control character", c.names[i])
		}
	}
	return ""
}

func (c *caller) Write(output []byte) error {
	for c.calls = c.calls[:0]; len(output) > 0; {
		var next call
		for _, member := range [...]*[]byte{&next.target, &next.body, &next.row} {
			length, size := binary.Uvarint(output)
			*member, output = output[size:size+int(length)], output[size+int(length):]
		}
		if n := len(c.calls); n > 0 && (n >= c.batch || !bytes.Equal(next.target, c.calls[0].target)) {
			if err := c.deliver(c.calls); err != nil {
				return err
			}
			c.calls = c.calls[:0]
		}
		c.calls = append(c.calls, next)
	}
	return c.deliver(c.calls)
}

// deliver sends a batch that is refused again in halves, so that only the tuples at fault are rejected.
func (c *caller) deliver(calls []call) error {
	for failures := 1; len(calls) > 0; failures++ {
		refusal, err := c.persist(calls)
		switch {
		case refusal == "":
			return err
		case len(calls) > 1:
			if err := c.deliver(calls[:len(calls)/2]); err != nil {
				return err
			}
			return c.deliver(calls[len(calls)/2:])
		case failures >= c.tries:
			var b tuple.Batch
			if err := b.Decode(calls[0].row); err != nil {
				return err
			}
			c.env.Reject(format.RejectOf(c.schema, &b, 0, refusal))
			return nil
		}
	}
	return nil
}

// The answers below 500 that blame the login, the timing or the load, and not the tuple.
var outages = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired,
	http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests,
}

// persist sends a request until it is taken or refused. What it reports has neither the URL's path nor the
// answer's own words, since either may hold a credential.
func (c *caller) persist(calls []call) (refusal string, err error) {
	for {
		request, err := c.request(calls)
		if err != nil {
			return "its values do not make a valid URL", nil
		}
		var pause time.Duration
		answer, err := c.client.Do(request)
		if failed := (*url.Error)(nil); errors.As(err, &failed) {
			err = fmt.Errorf("cannot call %s: %w", request.URL.Host, failed.Err)
		} else if err == nil {
			_, _ = io.CopyN(io.Discard, answer.Body, maxAnswer)
			answer.Body.Close()
			// 303 says that the request was carried out, and where to see the result.
			status := answer.StatusCode
			if status/100 == 2 || status == http.StatusSeeOther {
				c.outage.End()
				return "", nil
			}
			err = fmt.Errorf("%s answered %d %s", request.URL.Host, status, http.StatusText(status))
			pause = retryAfter(answer.Header.Get("Retry-After"))
			if status/100 == 3 {
				return "", fmt.Errorf("%w, which would send the request elsewhere or without its body; set url to where it leads", err)
			} else if status/100 == 4 && !slices.Contains(outages, status) && answer.Header["Retry-After"] == nil {
				c.outage.End()
				return err.Error(), nil
			}
		}
		if err := c.outage.WaitAtLeast(pause, err); err != nil {
			return "", err
		}
	}
}

// retryAfter reads seconds or a date, as RFC 9110 has it in section 10.2.3.
func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longestRetryAfter)
	} else if date, err := http.ParseTime(text); err == nil {
		return min(time.Until(date), longestRetryAfter)
	}
	return 0
}

// request gets a body of its own, since the transport may still read one after the answer has come.
func (c *caller) request(calls []call) (*http.Request, error) {
	size := 1
	for i := range calls {
		size += len(calls[i].body) + 1
	}
	body := append(make([]byte, 0, size), '[')
	for i := range calls {
		body = append(append(body, calls[i].body...), ',')
	}
	if body[size-1] = ']'; c.method == http.MethodGet {
		body = nil
	} else if c.batch == 0 {
		body = body[1 : size-1]
	}
	target := strings.Split(string(calls[0].target), "\n")
	request, err := http.NewRequestWithContext(c.env.Context, c.method, target[0], bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if request.Header.Set("User-Agent", "thalweg"); body != nil && c.isJSON {
		request.Header.Set("Content-Type", "application/json")
	} else if body != nil {
		request.Header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	for i, name := range c.names {
		request.Header[name] = target[i+1 : i+2]
	}
	return request, nil
}

// Sync has nothing to wait for, since Write returns only with the answers.
func (c *caller) Sync() error { return nil }

func (c *caller) Close() error {
	c.client.CloseIdleConnections()
	return nil
}
