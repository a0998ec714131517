package migrate

import (
	"context"
	"net"
	"time"

	"github.com/thalweg-io/thalweg/internal/engine"
	"github.com/thalweg-io/thalweg/internal/transport"
)

// TapRequest asks a node for a sample of what its tasks of a vertex emit, for as long as the stream is open.
type TapRequest struct {
	Incarnation uint64
	Vertex      string
	// Rate is the most tuples a second from all of the vertex's tasks.
	Rate int
}

// A tap whose reader takes nothing for this long is ended.
const tapPatience = 30 * time.Second

func (n *Node) serveTap(ctx context.Context, conn net.Conn) error {
	frames := transport.NewFrames(conn, FrameLimit)
	var request TapRequest
	if err := frames.Receive(&request); err != nil {
		return err
	}
	p, err := n.await(ctx, request.Incarnation, 0)
	if err != nil {
		return err
	}
	tuples, end := p.taps.Open(request.Vertex, max(request.Rate, 1))
	defer end()
	// The reader sends nothing more, so this returns when it hangs up.
	hungUp := make(chan struct{})
	go func() {
		_, _ = frames.Read()
		close(hungUp)
	}()
	for {
		select {
		case tapped := <-tuples:
			_ = conn.SetWriteDeadline(time.Now().Add(tapPatience))
			if err := frames.Send(tapped); err != nil {
				return err
			}
		case <-hungUp:
			return conn.Close()
		case <-p.ctx.Done():
			return conn.Close()
		}
	}
}

// Tap passes one node's sample to take, until ctx ends or the node has no part in the job any more.
func Tap(ctx context.Context, dial Dialer, node string, request TapRequest, take func(engine.Tapped)) error {
	conn, frames, err := open(ctx, dial, node, transport.Tap, request)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for {
		var tapped engine.Tapped
		if err := frames.Receive(&tapped); err != nil {
			return err
		}
		take(tapped)
	}
}
