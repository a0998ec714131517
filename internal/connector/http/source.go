// Package http holds the source that takes records from requests, and answers each only once they have committed,
// and the sink that calls a webhook, at least once. A tuple's values never become the syntax of a request.
package http

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Source holds the source's keys.
type Source struct {
	Listen    string       `key:"listen" doc:"The host:port to listen on, at the node that runs the vertex." required:"true"`
	Token     *string      `key:"token" doc:"What requests must send as Authorization: Bearer; needed off loopback." secret:"true"`
	TLS       *Certificate `key:"tls" doc:"The server's certificate; needed off loopback, unless plaintext is set."`
	Plaintext bool         `key:"plaintext" doc:"Serves plain HTTP off loopback, as behind a proxy that ends TLS."`
	format.Input
}

// Certificate is what the source presents.
type Certificate struct {
	Cert string `key:"cert" doc:"The certificate chain, as PEM text." required:"true"`
	Key  string `key:"key" doc:"Its private key, as PEM text." required:"true" secret:"true"`
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (c *Source) check() error {
	host, port, err := net.SplitHostPort(c.Listen)
	switch {
	case c.Token != nil && (*c.Token == "" || strings.TrimSpace(*c.Token) != *c.Token):
		return &job.KeyError{Key: "token", Cause: "no request could send it", Fix: "give one that is not empty, with no space around it"}
	case err != nil || port == "" || port == "0":
		return &job.KeyError{Key: "listen", Cause: fmt.Sprintf("%q is not an address", c.Listen), Fix: "write host:port, as in 127.0.0.1:8080"}
	case job.IsSecret(c.Listen) || isLoopback(host):
	case c.Token == nil:
		return &job.KeyError{Key: "listen", Cause: "off loopback, anyone could send tuples", Fix: "set token, or listen on 127.0.0.1"}
	case c.TLS == nil && !c.Plaintext:
		return &job.KeyError{Key: "listen", Cause: "off loopback, the token would cross the network in the clear",
			Fix: "set tls, or plaintext: true on a network that you trust"}
	}
	return nil
}

func (c *Certificate) config() (*tls.Config, error) {
	if c == nil || job.IsSecret(c.Cert) || job.IsSecret(c.Key) {
		return nil, nil
	}
	pair, err := tls.X509KeyPair([]byte(c.Cert), []byte(c.Key))
	if err != nil {
		return nil, &job.KeyError{Key: "tls", Cause: err.Error(), Fix: "give a certificate and its key as PEM text, not as paths"}
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

// Bind implements connector.SourceConfig.
func (c *Source) Bind(use connector.Use) (*connector.SourcePlan, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	secured, err := c.TLS.config()
	if err != nil {
		return nil, err
	}
	input := c.Input
	input.Format = cmp.Or(input.Format, "json")
	layout, err := input.Layout("", use.Needs, false)
	if err != nil {
		return nil, err
	}
	plan := &connector.SourcePlan{
		Out: layout.Out, Layout: layout, Shards: 1, Serial: true, Immovable: true, Signature: "http 1",
		Caveat: "a client that sends a request again after an error may repeat its tuples, unless a dedupe operator follows",
	}
	if use.Setting == connector.Cluster && !use.Pinned {
		plan.Caveat += "; and without node, it listens on whichever node runs it, which status shows"
	}
	plan.Open = func(env connector.SourceEnv) (connector.Source, error) {
		s := &source{env: env, layout: layout, reader: layout.NewReader(), clock: layout.NewClock(), open: newEpoch()}
		s.clock.Newest = connector.SavedNumber(env.Shards[0], "time", tuple.StartOfTime)
		s.reader.Clock, s.server = &s.clock, newServer(c, secured, layout, env.Wake)
		if err := s.listen(); err != nil {
			return nil, err
		}
		return s, nil
	}
	return plan, nil
}

// epoch is what the requests that were emitted between two barriers wait for.
type epoch struct {
	number    uint64
	committed chan struct{}
}

func newEpoch() *epoch { return &epoch{committed: make(chan struct{})} }

type source struct {
	env    connector.SourceEnv
	layout *format.Layout
	reader *format.Reader
	clock  format.Clock
	server *server
	// takenSince is when the address was first found in use, if it still is.
	takenSince time.Time
	open       *epoch
	sealed     []*epoch
}

// A move's old task holds the address for about this long, which is not worth a word in the job's status.
const handover = time.Second

// listen waits for an address that is in use, if the job has epochs: when a vertex moves or is updated, its old task
// keeps the address until the switch commits, and that needs the new task to be open.
func (s *source) listen() error {
	err := s.server.listen()
	switch {
	case err == nil && !s.takenSince.IsZero():
		s.takenSince = time.Time{}
		s.env.Waiting(nil)
	case !errors.Is(err, errTaken) || !s.env.Epochs:
		return err
	case s.takenSince.IsZero():
		s.takenSince = time.Now()
	case time.Since(s.takenSince) > handover:
		s.env.Waiting(err)
	}
	return nil
}

func (s *source) Read(limit int) (progress connector.Progress, err error) {
	if !s.takenSince.IsZero() {
		if err := s.listen(); err != nil {
			return progress, err
		}
	}
	for read := 0; read < limit; {
		r := s.server.next()
		if r == nil {
			s.clock.Silent(time.Now())
			progress.Next = time.Now().Add(connector.Poll)
			break
		}
		s.emit(r, limit)
		read += 1 + r.Accepted + r.Rejected
		s.server.finish(r)
	}
	progress.Watermark, progress.Idle = s.clock.Watermark(), s.clock.Idle()
	return progress, nil
}

// emit hands on all of a request, so that no barrier falls within one: it commits whole or not at all.
func (s *source) emit(r *request, limit int) {
	var body io.Reader = bytes.NewReader(r.body)
	if len(r.body) > 0 && s.layout.Transcoded(r.body[0]) {
		body = s.layout.Transcode(body)
	}
	emit := func(b *tuple.Batch) {
		r.Accepted += b.Len
		s.env.Emit(b)
	}
	reject := func(reject tuple.Reject) {
		r.Rejected++
		s.env.Reject(reject)
	}
	s.reader.Start(r.origin, body)
	var err error
	for err == nil {
		err = s.reader.Read(limit, emit, reject)
	}
	if !errors.Is(err, io.EOF) {
		r.Error = err.Error()
	}
	if s.env.Epochs {
		r.epoch = s.open
	}
}

func (s *source) Save() { connector.SaveNumber(s.env.Shards[0], "time", s.clock.Newest) }

// Sealed implements connector.Acknowledger.
func (s *source) Sealed(number uint64) {
	s.open.number = number
	s.sealed, s.open = append(s.sealed, s.open), newEpoch()
}

// Committed implements connector.Acknowledger.
func (s *source) Committed(number uint64) {
	for ; len(s.sealed) > 0 && s.sealed[0].number <= number; s.sealed = s.sealed[1:] {
		close(s.sealed[0].committed)
	}
}

func (s *source) Close() error {
	s.server.close()
	return nil
}
