package multilang

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A subprocess waits while this much of its output has not been taken.
	inboxBytes   = 1 << 20
	messageBytes = 16 << 20
	// pipeBytes is what a pipe holds on Linux.
	pipeBytes = 64 << 10
)

// outbox writes to a subprocess, so that the task never blocks on a pipe. Its user bounds what it holds.
type outbox struct {
	mu             sync.Mutex
	changed        sync.Cond
	urgent, queued bytes.Buffer
	closed         bool
}

func newOutbox() *outbox {
	o := &outbox{}
	o.changed.L = &o.mu
	return o
}

func (o *outbox) change(do func()) {
	o.mu.Lock()
	do()
	o.mu.Unlock()
	o.changed.Signal()
}

// send queues whole messages.
func (o *outbox) send(messages []byte) { o.change(func() { o.queued.Write(messages) }) }

// sendFirst puts a message ahead of those that are queued.
func (o *outbox) sendFirst(message []byte) { o.change(func() { o.urgent.Write(message) }) }

func (o *outbox) close() { o.change(func() { o.closed = true }) }

// pour ends at a failed write, whose cause the reader of the subprocess's output will find.
func (o *outbox) pour(pipe io.Writer) {
	var piece []byte
	for {
		o.mu.Lock()
		for o.urgent.Len()+o.queued.Len() == 0 && !o.closed {
			o.changed.Wait()
		}
		length, closed := o.queued.Len(), o.closed
		if length > pipeBytes {
			const from = pipeBytes - len(terminator)
			length = pipeBytes + bytes.Index(o.queued.Bytes()[from:], []byte(terminator))
		}
		piece = append(append(piece[:0], o.urgent.Next(o.urgent.Len())...), o.queued.Next(length)...)
		o.mu.Unlock()
		if closed {
			return
		}
		if _, err := pipe.Write(piece); err != nil {
			return
		}
	}
}

// inbox reads from a subprocess.
type inbox struct {
	// gathers is set while so much is under way that a short wait between reads delays nothing. Most libraries
	// flush each message, and waking for each would cost the agent as much as the subprocess spends on it.
	gathers atomic.Bool
	notify  func()

	mu      sync.Mutex
	room    sync.Cond
	arrived []byte
	ended   bool

	// taken is the taker's own. Its messages before start are done, and it has no terminator between that and searched.
	taken           []byte
	start, searched int
	drained         bool
}

func newInbox(notify func()) *inbox {
	in := &inbox{notify: notify}
	in.room.L = &in.mu
	return in
}

func (in *inbox) fill(pipe io.Reader) {
	piece := make([]byte, pipeBytes)
	for ended := false; !ended; {
		n, err := pipe.Read(piece)
		in.mu.Lock()
		for len(in.arrived) >= inboxBytes && !in.ended {
			in.room.Wait()
		}
		ended = in.ended || err != nil
		in.arrived, in.ended = append(in.arrived, piece[:n]...), ended
		in.mu.Unlock()
		if in.notify(); n < pipeBytes/4 && in.gathers.Load() {
			time.Sleep(time.Millisecond)
		}
	}
}

func (in *inbox) close() {
	in.mu.Lock()
	in.ended = true
	in.mu.Unlock()
	in.room.Signal()
}

// take makes what has arrived available to next, and ends the life of the messages before.
func (in *inbox) take() {
	in.mu.Lock()
	if in.start > 0 {
		in.taken, in.searched, in.start = append(in.taken[:0], in.taken[in.start:]...), in.searched-in.start, 0
	}
	in.taken, in.arrived, in.drained = append(in.taken, in.arrived...), in.arrived[:0], in.ended
	in.mu.Unlock()
	in.room.Signal()
}

// next reads a message, if one has been taken whole. Its error is io.EOF once the subprocess's output has ended.
func (in *inbox) next(m *message) (found bool, err error) {
	at := bytes.Index(in.taken[in.searched:], []byte(terminator))
	if at >= 0 {
		text := in.taken[in.start : in.searched+at]
		in.start = in.searched + at + len(terminator)
		in.searched = in.start
		err = m.parse(bytes.TrimSpace(text))
		return err == nil, err
	}
	in.searched = max(in.start, len(in.taken)-len(terminator))
	if len(in.taken)-in.start > messageBytes {
		return false, fmt.Errorf("it wrote more than %d MiB without a line that says end", messageBytes>>20)
	} else if in.drained {
		return false, io.EOF
	}
	return false, nil
}

// bell wakes the one goroutine that waits on it, now or at its next wait.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
