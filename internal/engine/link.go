package engine

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thalweg-io/thalweg/internal/transport"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	// A link that stays silent for linkPatience is broken. The leader's heartbeats find a dead node sooner;
	// this finds a cut between two nodes that the leader can both reach.
	pingInterval = 500 * time.Millisecond
	linkPatience = 4 * time.Second
	frameLimit   = 1 << 30
	outboxBytes  = 256 << 10
)

// The first byte of a frame.
const (
	messagesFrame = iota
	// A ping carries its sender's clock, and whether it holds the sources. A pong echoes the clock.
	pingFrame
	pongFrame
)

// link is the one connection between two nodes of a run. It belongs to that run alone, so a frame of an old attempt
// has nowhere to arrive, and any break means a new attempt: nothing is ever resent.
type link struct {
	owner *Run
	peer  string
	// channels holds those with one end on each node.
	channels map[uint64]*channel
	// roundTrip is in nanoseconds, and 0 until the first pong.
	roundTrip atomic.Int64
	heard     atomic.Bool
	peerHolds bool
	meter     linkMeter

	attaching sync.Once
	frames    *transport.Frames
	// attached is closed once frames is set for good; it stays nil if the link was closed first.
	attached chan struct{}
	closed   atomic.Bool
	nudged   chan struct{}
	pings    chan uint64
}

func newLink(r *Run, peer string) *link {
	return &link{
		owner: r, peer: peer, channels: map[uint64]*channel{},
		attached: make(chan struct{}), nudged: make(chan struct{}, 1), pings: make(chan uint64, 1),
	}
}

func (k *link) attach(conn net.Conn) (first bool) {
	k.attaching.Do(func() {
		first, k.frames = true, transport.NewFrames(conn, frameLimit)
		close(k.attached)
		gone := make(chan struct{})
		go func() {
			k.drop(k.receive())
			close(gone)
		}()
		go k.ping(gone)
		go k.watch(gone)
	})
	return first
}

func (k *link) close() {
	k.closed.Store(true)
	k.attaching.Do(func() { close(k.attached) })
	if k.frames != nil {
		_ = k.frames.Close()
	}
}

func (k *link) drop(cause error) {
	if !k.closed.Swap(true) {
		slog.Debug("a data link broke", "peer", k.peer, "cause", cause)
		k.owner.Break(k.peer)
	}
	_ = k.frames.Close()
}

func (k *link) write(parts ...[]byte) {
	select {
	case <-k.attached:
	default:
		select {
		case <-k.attached:
		case <-k.owner.ctx.Done():
			return
		}
	}
	if k.frames != nil {
		if err := k.frames.Write(parts...); err != nil {
			k.drop(err)
		}
	}
}

func (k *link) nudge() {
	select {
	case k.nudged <- struct{}{}:
	default:
	}
}

var processStart = time.Now()

func (k *link) ping(gone <-chan struct{}) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for k.nudge(); ; {
		select {
		case <-gone:
			return
		case clock := <-k.pings:
			k.write(binary.BigEndian.AppendUint64([]byte{pongFrame}, clock))
			continue
		case <-ticker.C:
		case <-k.nudged:
		}
		frame := binary.BigEndian.AppendUint64([]byte{pingFrame}, uint64(uptime()))
		if k.owner.pressure.level.Load() == holding {
			frame = append(frame, 1)
		}
		k.write(frame)
	}
}

// watch counts silent ticks, not time, so that a pause of this process is not blamed on the peer.
func (k *link) watch(gone <-chan struct{}) {
	ticker := time.NewTicker(linkPatience / 4)
	defer ticker.Stop()
	for silent := 0; silent < 4; silent++ {
		select {
		case <-gone:
			return
		case <-ticker.C:
		}
		if k.heard.Swap(false) {
			silent = -1
		}
	}
	k.drop(errors.New("it fell silent"))
}

// receive never blocks on anything but the connection.
func (k *link) receive() error {
	for {
		frame, err := k.frames.Read()
		if err != nil {
			return err
		}
		k.heard.Store(true)
		switch {
		case len(frame) > 0 && frame[0] == messagesFrame:
			err = readMessages(frame[1:], k.dispatch)
		case len(frame) >= 9 && frame[0] == pingFrame:
			k.pinged(binary.BigEndian.Uint64(frame[1:]), len(frame) > 9)
		case len(frame) == 9 && frame[0] == pongFrame:
			k.ponged(uptime() - time.Duration(binary.BigEndian.Uint64(frame[1:])))
		default:
			err = errBadFrame
		}
		if err != nil {
			return err
		}
	}
}

func (k *link) dispatch(id uint64, m message) error {
	c := k.channels[id]
	switch {
	case c != nil && c.sender != nil && m.kind >= creditMessage:
		c.sender.answered(m)
	case c != nil && c.input != nil && m.kind < creditMessage:
		c.input.post(m)
	default:
		return errBadFrame
	}
	return nil
}

func (k *link) pinged(clock uint64, holds bool) {
	select {
	case k.pings <- clock:
	default:
	}
	if holds == k.peerHolds {
		return
	}
	if k.peerHolds = holds; holds {
		k.owner.pressure.peers.Add(1)
	} else {
		k.owner.pressure.peers.Add(-1)
	}
	k.owner.wakeSources()
}

// ponged keeps the least round trip: a longer one is queueing, and more credit would only add to that.
func (k *link) ponged(roundTrip time.Duration) {
	k.meter.ponged(roundTrip)
	known := k.roundTrip.Load()
	if known == 0 || int64(roundTrip) < known {
		k.roundTrip.Store(max(int64(roundTrip), 1))
	}
	if known == 0 {
		k.owner.changed()
	}
}

// outbox is what one loop has yet to write to one link. All of it leaves as one frame.
type outbox struct {
	link    *link
	encoded []byte
	// markers holds where their times are in encoded.
	markers []int
	// meter is the loop's.
	meter        *loopMeter
	stalledUntil time.Duration
}

func (o *outbox) add(id uint64, m message) { o.encoded = appendMessage(o.encoded, id, m) }

// addBatch returns the size that the receiver will count the rows as.
func (o *outbox) addBatch(id uint64, kind messageKind, b *tuple.Batch, rows []int32) (size int) {
	o.encoded, size = appendBatch(o.encoded, id, kind, b, rows)
	return size
}

func (o *outbox) full() bool { return len(o.encoded) >= outboxBytes }

var messagesHead = []byte{messagesFrame}

func (o *outbox) write() {
	if len(o.encoded) > 0 {
		o.writeMetered()
		o.encoded = o.encoded[:0]
	}
}
