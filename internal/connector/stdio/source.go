// Package stdio reads standard input and writes standard output, for jobs that run in one process.
package stdio

import (
	"bufio"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Source holds the keys of stdin.
type Source struct {
	format.Input
	Follow bool `key:"follow" doc:"Treats the input as endless, so that windows close while it is open."`
}

func refuseCluster(use connector.Use, name string) error {
	if use.Setting != connector.Cluster {
		return nil
	}
	return &job.KeyError{Key: "type", Cause: name + " works only with thalweg run", Fix: "in a cluster, use type: file"}
}

// Bind implements connector.SourceConfig.
func (c *Source) Bind(use connector.Use) (*connector.SourcePlan, error) {
	if err := refuseCluster(use, "stdin"); err != nil {
		return nil, err
	}
	layout, err := c.Layout("", use.Needs, !c.Follow)
	if err != nil {
		return nil, err
	}
	// What was read cannot be read again, so it outlives a task.
	in := &input{chunks: make(chan []byte, 1), clock: layout.NewClock(), reader: layout.NewReader()}
	in.reader.Clock = &in.clock
	in.reader.Start("stdin", in)
	return &connector.SourcePlan{
		Out: layout.Out, Shards: connector.SourceShards, Serial: true, Signature: "stdin 1",
		Caveat: "stdin cannot be read again, so what was read since the last commit is lost in a crash",
		Open: func(env connector.SourceEnv) (connector.Source, error) {
			if env.Shards[0] == nil {
				return connector.Splitless{Finite: !c.Follow}, nil
			}
			in.wake.Store(&env.Wake)
			in.clock.Newest = max(in.clock.Newest, connector.SavedNumber(env.Shards[0], "time", tuple.StartOfTime))
			in.start.Do(func() { go in.pump(env.Host.Stdin, layout) })
			return &source{env, in}, nil
		},
	}, nil
}

// input turns a reader that blocks into one that does not.
type input struct {
	reader *format.Reader
	clock  format.Clock

	start  sync.Once
	wake   atomic.Pointer[func()]
	chunks chan []byte
	chunk  []byte
	// err is set before chunks is closed.
	err error
}

// pump runs until the input ends, since a read of standard input cannot be interrupted.
func (in *input) pump(stdin io.Reader, layout *format.Layout) {
	buffered := bufio.NewReader(stdin)
	stdin = buffered
	first, err := buffered.Peek(1)
	if err == nil && layout.Transcoded(first[0]) {
		stdin = layout.Transcode(stdin)
	}
	// One buffer is being read, one waits in the channel and one is being filled.
	var buffers [3][128 << 10]byte
	for i := 0; err == nil; {
		var n int
		if n, err = stdin.Read(buffers[i][:]); n > 0 {
			in.chunks <- buffers[i][:n]
			i = (i + 1) % len(buffers)
			(*in.wake.Load())()
		}
	}
	in.err = err
	close(in.chunks)
	(*in.wake.Load())()
}

func (in *input) Read(p []byte) (int, error) {
	if len(in.chunk) == 0 {
		select {
		case in.chunk = <-in.chunks:
			if in.chunk == nil {
				return 0, in.err
			}
		default:
			return 0, format.ErrWaiting
		}
	}
	n := copy(p, in.chunk)
	in.chunk = in.chunk[n:]
	return n, nil
}

type source struct {
	env connector.SourceEnv
	in  *input
}

func (s *source) Read(limit int) (progress connector.Progress, err error) {
	switch err := s.in.reader.Read(limit, s.env.Emit, s.env.Reject); {
	case errors.Is(err, io.EOF):
		return connector.Progress{Watermark: tuple.EndOfTime}, nil
	case errors.Is(err, format.ErrWaiting):
		s.in.clock.Silent(time.Now())
		progress.Next = time.Now().Add(connector.Poll)
	case err != nil:
		return progress, connector.Fail(err)
	}
	progress.Watermark, progress.Idle = s.in.clock.Watermark(), s.in.clock.Idle()
	return progress, nil
}

func (s *source) Save() { connector.SaveNumber(s.env.Shards[0], "time", s.in.clock.Newest) }

func (s *source) Close() error { return nil }
