package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// endpoint is an open source or sink. A move hands it from task to task if it stays on its node with the same
// shards, so that moving one vertex does not make the others reconnect or seek.
type endpoint struct {
	io.Closer
	ctx    context.Context
	cancel context.CancelFunc
	task   atomic.Pointer[task]
	// unbind stops the task's run from cancelling, or closing, the endpoint. It fails if that is under way.
	unbind func() bool
	// syncing counts the calls of Sync that are under way beside the loop.
	syncing sync.WaitGroup
}

// takeEndpoint gives the task its predecessor's endpoint, or else a new one, which is yet to be opened.
func (t *task) takeEndpoint() (*endpoint, error) {
	ctx, old := t.loop.owner.ctx, t.predecessor
	t.predecessor = nil
	if old != nil {
		select {
		case <-old.loop.ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if old.loop.over && old.endpoint.unbind() {
			t.endpoint = old.endpoint
		}
	}
	if t.endpoint == nil {
		t.endpoint = &endpoint{}
		t.endpoint.ctx, t.endpoint.cancel = context.WithCancel(context.Background())
	}
	t.endpoint.task.Store(t)
	t.endpoint.unbind = context.AfterFunc(ctx, t.endpoint.cancel)
	return t.endpoint, nil
}

// release closes the endpoint or, after a switch, leaves it for a successor until the run is stopped.
func (e *endpoint) release(switched bool) {
	if e == nil {
		return
	}
	t := e.task.Load()
	e.unbind()
	if switched {
		e.unbind = context.AfterFunc(t.loop.owner.ctx, func() { _ = e.close() })
		return
	}
	t.fail(e.close())
}

func (e *endpoint) close() error {
	e.cancel()
	e.syncing.Wait()
	if e.Closer == nil {
		return nil
	}
	// A source that has moved away learns only here that its last epoch committed.
	l := e.task.Load().loop
	if committed := *l.owner.committed.Load(); committed.Attempt == l.cut.Attempt {
		e.acknowledge(committed.Epoch)
	}
	return e.Close()
}

func (e *endpoint) reject(r tuple.Reject) {
	t := e.task.Load()
	if t.vertex.Conceal != nil {
		r.Origin = t.vertex.Conceal(r.Origin) // It may be a topic or a path that a secret gave.
	}
	t.reject(r)
}

func (e *endpoint) waiting(cause error) { e.task.Load().loop.announceWaiting(cause) }

func (e *endpoint) acknowledge(epoch uint64) {
	if source, listens := e.Closer.(connector.Acknowledger); listens {
		source.Committed(epoch)
	}
}

func (t *task) identity() connector.Identity {
	run := t.loop.owner
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d", run.Job, run.Started.UnixNano(), t.layout.State))
	return connector.Identity{Job: run.Job, Vertex: t.vertex.Name, ID: hex.EncodeToString(sum[:16])}
}
