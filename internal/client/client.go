// Package client calls the HTTP API, and holds the types that travel over it.
// A call outlasts an election, and a token never leaves the host unencrypted.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/transport"
)

// StaleHeader marks an answer that an agent gave from its own state, as it could reach no leader.
const StaleHeader = "Thalweg-Stale"

// Patience is how long a call is repeated, for each reason to repeat it.
type Patience struct {
	Unreachable, NoLeader, Busy time.Duration
}

// requestTimeout bounds one request, in case the agent is frozen.
const requestTimeout = 30 * time.Second

// Client calls one cluster, from one goroutine at a time.
type Client struct {
	Patience Patience
	// Stale, if set, is called for each answer that has StaleHeader.
	Stale func()

	token  string
	agents []agent
	next   int
}

type agent struct {
	url       string
	transport http.RoundTripper
}

// New returns a client of the agents at addrs, which are separated by commas. It turns to the next when one is down.
func New(addrs, token string) (*Client, error) {
	c := &Client{token: token, Patience: Patience{2 * time.Second, 10 * time.Second, time.Minute}}
	for addr := range strings.SplitSeq(addrs, ",") {
		a, err := newAgent(strings.TrimSpace(addr), token)
		if err != nil {
			return nil, err
		}
		c.agents = append(c.agents, a)
	}
	return c, nil
}

// Over returns a client that makes each request on a new connection from dial, which must be encrypted.
func Over(dial func(context.Context) (net.Conn, error), token string, patience Patience) *Client {
	link := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}
	return &Client{token: token, Patience: patience, agents: []agent{{"http://leader", link}}}
}

func newAgent(addr, token string) (agent, error) {
	u, err := url.Parse(addr)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return agent{}, fmt.Errorf("%q is not an agent's address; write it like http://127.0.0.1:7420", addr)
	}
	link := &http.Transport{DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext}
	if u.Scheme == "https" {
		if link.TLSClientConfig, err = transport.ClientTLS(token, u.Hostname()); err != nil {
			return agent{}, err
		}
	} else if ip, _ := netip.ParseAddr(u.Hostname()); !ip.IsLoopback() && u.Hostname() != "localhost" {
		return agent{}, fmt.Errorf("off loopback the API is TLS only; use https://%s", u.Host)
	}
	return agent{strings.TrimSuffix(addr, "/"), link}, nil
}

func (a agent) send(ctx context.Context, token, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.url+"/v1"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	return a.transport.RoundTrip(request)
}

func (a agent) unreachable(cause error) error {
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, a.url, cause)
}

// Error is an agent's refusal.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// HasStatus reports whether err is a refusal with that HTTP status.
func HasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Status == status
}

// ErrUnreachable reports that no agent answered.
var ErrUnreachable = errors.New("cannot reach an agent")

// call sends in, if it is not nil, and decodes the answer into out, if that is not nil.
func (c *Client) call(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	var pace pacer
	// Each reason has its own clock, so that a long wait for a busy job leaves time for an election.
	var reason *time.Duration
	var since time.Time
	for tries := 1; ; tries++ {
		err := c.try(ctx, method, path, body, out)
		last := reason
		switch {
		case errors.Is(err, ErrUnreachable):
			reason, c.next = &c.Patience.Unreachable, (c.next+1)%len(c.agents)
		case HasStatus(err, http.StatusServiceUnavailable):
			reason, c.next = &c.Patience.NoLeader, (c.next+1)%len(c.agents)
		case HasStatus(err, http.StatusLocked):
			reason = &c.Patience.Busy
		default:
			return err
		}
		if since.IsZero() || reason != last && (reason == &c.Patience.Busy || last == &c.Patience.Busy) {
			since = time.Now()
		}
		if tries >= len(c.agents) && time.Since(since) >= *reason {
			return err
		}
		if err := pace.wait(ctx); err != nil {
			return err
		}
	}
}

func (c *Client) try(ctx context.Context, method, path string, body []byte, out any) error {
	a := c.agents[c.next]
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var answer []byte
	response, err := a.send(bounded, c.token, method, path, body)
	if err == nil {
		defer response.Body.Close()
		answer, err = io.ReadAll(response.Body)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return a.unreachable(err)
	case response.StatusCode >= http.StatusMultipleChoices:
		return refusal(response, answer)
	}
	if c.Stale != nil && response.Header.Get(StaleHeader) != "" {
		c.Stale()
	}
	if out == nil {
		return nil
	}
	if err := json.Unmarshal(answer, out); err != nil {
		return fmt.Errorf("%s does not answer as an agent does: %w", a.url, err)
	}
	return nil
}

// refusal reads an RFC 9457 problem.
func refusal(response *http.Response, body []byte) error {
	var problem struct {
		Detail string
		Errors []struct{ Location, Message string }
	}
	if json.Unmarshal(body, &problem) != nil {
		problem.Detail = fmt.Sprintf("%s: %.200s", response.Status, bytes.TrimSpace(body))
	}
	message := cmp.Or(problem.Detail, response.Status)
	for _, detail := range problem.Errors {
		message += fmt.Sprintf("; %s: %s", detail.Location, detail.Message)
	}
	return &Error{Status: response.StatusCode, Message: message}
}

// pacer spaces requests out: closely at first, as most waits are short.
type pacer struct{ pause time.Duration }

func (p *pacer) wait(ctx context.Context) error {
	p.pause = min(p.pause+2*time.Millisecond, 100*time.Millisecond)
	select {
	case <-time.After(p.pause):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
