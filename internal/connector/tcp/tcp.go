// Package tcp is the sink that sends JSON lines to a listener, at least once. It keeps each line until the other
// host's kernel has acknowledged it, and a new connection starts with the whole lines that were kept.
package tcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Sink holds the keys.
type Sink struct {
	Address string `key:"address" doc:"The listener's host:port." required:"true"`
}

const (
	dialTimeout = 5 * time.Second
	// longestPause is the most time between two looks at what was acknowledged.
	longestPause = 10 * time.Millisecond
	// The kernel is asked what was acknowledged each time that this much more is kept.
	forgetEvery = 256 << 10
)

// Needs implements connector.SinkConfig.
func (*Sink) Needs() tuple.Needs { return format.Output{}.Needs() }

// Bind implements connector.SinkConfig.
func (c *Sink) Bind(in tuple.Stream, _ connector.Use) (*connector.SinkPlan, error) {
	if _, port, err := net.SplitHostPort(c.Address); err != nil || port == "" {
		return nil, &job.KeyError{Key: "address", Cause: fmt.Sprintf("%q is not an address", c.Address), Fix: "write host:port"}
	}
	return &connector.SinkPlan{Signature: c.Address, Open: func(env connector.SinkEnv) (connector.Sink, error) {
		return &sender{Encoder: format.Output{}.NewEncoder(in.Schema, env.Reject), env: env, address: c.Address,
			outage: connector.Outage{Context: env.Context, Waiting: env.Waiting}}, nil
	}}, nil
}

type sender struct {
	*format.Encoder
	env     connector.SinkEnv
	address string

	// mu guards the rest. Sync lets go of it while it waits, since an acknowledgement may be delayed by 40 ms.
	mu      sync.Mutex
	conn    *net.TCPConn
	writer  io.Writer
	unwatch func() bool
	// kept starts with a whole line. The connection has taken the first sent bytes of it.
	kept           []byte
	sent, forgetAt int
	outage         connector.Outage
	// forgotten counts the bytes that came before kept.
	forgotten int64
}

func (s *sender) Write(output []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept = append(s.kept, output...)
	return s.persist(func() error {
		if len(s.kept) < s.forgetAt+forgetEvery {
			return s.send()
		}
		return s.sendAndForget()
	})
}

func (s *sender) Sync() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	end := s.forgotten + int64(len(s.kept))
	for pause := time.Duration(0); s.forgotten < end; pause = min(2*pause+50*time.Microsecond, longestPause) {
		s.mu.Unlock()
		err := s.sleep(pause)
		s.mu.Lock()
		if err == nil && s.forgotten < end {
			err = s.persist(s.sendAndForget)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) sendAndForget() error {
	if err := s.send(); err != nil {
		return err
	}
	return s.forget()
}

// persist repeats a step, each time on a new connection, until it works or the task stops.
func (s *sender) persist(step func() error) error {
	for {
		err := step()
		if err == nil {
			return nil
		}
		s.Close()
		if err := s.outage.Wait(fmt.Errorf("cannot send to %s: %w", s.address, err)); err != nil {
			return err
		}
	}
}

func (s *sender) sleep(pause time.Duration) error {
	if pause > 0 {
		select {
		case <-time.After(pause):
		case <-s.env.Context.Done():
		}
	}
	return s.env.Context.Err()
}

func (s *sender) send() error {
	if s.sent == len(s.kept) {
		return nil
	}
	if s.conn == nil {
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(s.env.Context, "tcp", s.address)
		if err != nil {
			return err
		}
		s.conn, s.unwatch = conn.(*net.TCPConn), context.AfterFunc(s.env.Context, func() { conn.Close() })
		s.writer = transport.Direct(s.conn)
	}
	n, err := s.writer.Write(s.kept[s.sent:])
	s.sent += n
	return err
}

// forget drops the lines that were acknowledged, and reports whether the connection has broken.
func (s *sender) forget() error {
	raw, err := s.conn.SyscallConn()
	if err != nil {
		return err
	}
	var queued, broken int
	var queueErr, brokenErr error
	err = raw.Control(func(fd uintptr) {
		queued, queueErr = unacknowledged(int(fd))
		broken, brokenErr = syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_ERROR)
	})
	if broken != 0 {
		return syscall.Errno(broken)
	}
	if err = errors.Join(err, queueErr, brokenErr); err != nil {
		return err
	}
	if safe := bytes.LastIndexByte(s.kept[:max(s.sent-queued, 0)], '\n') + 1; safe > 0 {
		s.kept, s.sent = s.kept[:copy(s.kept, s.kept[safe:])], s.sent-safe
		s.forgotten += int64(safe)
		// A listener that only accepts and hangs up must not reset the back-off.
		s.outage.End()
	}
	s.forgetAt = len(s.kept)
	return nil
}

func (s *sender) Close() error {
	if s.conn == nil {
		return nil
	}
	conn := s.conn
	if s.conn, s.sent = nil, 0; !s.unwatch() {
		return nil
	}
	return conn.Close()
}
