package nats

import (
	"context"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// The library's handler waits while an inbox has this much, and so stops pulling.
const inboxMessages, inboxBytes = 4 * tuple.BatchRows, 4 << 20

// arrivals are a consumer's next messages, with none missing.
type arrivals struct {
	messages []message
	bytes    int
	// pending is how many more the server had after the last.
	pending uint64
	// broken is set if the one after them went missing on its way.
	broken bool
}

// inbox gathers the messages that the library hands over one by one.
type inbox struct {
	ctx            context.Context
	arrived, taken chan struct{}

	mu sync.Mutex
	arrivals
	count uint64
}

func newInbox(ctx context.Context) *inbox {
	return &inbox{ctx: ctx, arrived: make(chan struct{}, 1), taken: make(chan struct{}, 1)}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (in *inbox) add(m jetstream.Msg) {
	about, err := m.Metadata()
	in.mu.Lock()
	if in.broken = in.broken || err != nil || about.Sequence.Consumer != in.count+1; !in.broken {
		in.messages = append(in.messages, message{about.Sequence.Stream, m.Data()})
		in.count, in.bytes, in.pending = in.count+1, in.bytes+len(m.Data()), about.NumPending
	}
	news, full := len(in.messages) == 1 || in.broken, len(in.messages) >= inboxMessages || in.bytes >= inboxBytes
	in.mu.Unlock()
	if news {
		signal(in.arrived)
	}
	if full {
		select {
		case <-in.taken:
		case <-in.ctx.Done():
		}
	}
}

func (in *inbox) take() arrivals {
	in.mu.Lock()
	defer in.mu.Unlock()
	got := in.arrivals
	in.arrivals = arrivals{messages: make([]message, 0, len(got.messages)), broken: got.broken}
	signal(in.taken)
	return got
}
