package transport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

const (
	// A slowed connection holds at most this much in flight, as a TCP window would; then the sender blocks.
	windowBytes  = 32 << 20
	windowChunks = 4096
	// turn is about how long one connection may hold a limited link, so that bulk cannot starve heartbeats.
	turn = 2 * time.Millisecond
)

// shaper applies a Shape to what one node receives. Slowing the receiver rather than the sender means that, as on
// a real link, bytes in flight outlive a killed sender and the news of its death comes after them.
type shaper struct {
	shape   *Shape
	domain  string
	packets atomic.Int32 // in flight

	mu        sync.Mutex
	busyUntil map[string]time.Time // by domain: when its link will have carried all that it was given
}

func newShaper(shape *Shape, domain string) (*shaper, error) {
	if shape == nil {
		return nil, nil
	}
	if len(shape.domains) > 0 && !slices.Contains(shape.domains, domain) {
		return nil, fmt.Errorf("the file of round trips has no domain %q; it has %s", domain, strings.Join(shape.domains, ", "))
	}
	return &shaper{shape: shape, domain: domain, busyUntil: map[string]time.Time{}}, nil
}

func (s *shaper) roundTrip(domain string) time.Duration { return s.shape.RoundTrip(domain, s.domain) }

// carry queues size bytes on the link from a domain. It returns when they will have left and when they arrive.
func (s *shaper) carry(domain string, size int) (left, arrival time.Time) {
	left = time.Now()
	if s.shape.BitsPerSecond > 0 {
		s.mu.Lock()
		if busyUntil := s.busyUntil[domain]; busyUntil.After(left) {
			left = busyUntil
		}
		left = left.Add(time.Duration(float64(size) * 8 / s.shape.BitsPerSecond * float64(time.Second)))
		s.busyUntil[domain] = left
		s.mu.Unlock()
	}
	return left, left.Add(s.roundTrip(domain) / 2)
}

func (s *shaper) slowPacket(domain string, size int, deliver func()) {
	if s.packets.Load() >= packetBacklog {
		return
	}
	s.packets.Add(1)
	_, arrival := s.carry(domain, size)
	time.AfterFunc(time.Until(arrival), func() {
		s.packets.Add(-1)
		deliver()
	})
}

// slowConn is a connection whose reads are delayed and limited. Writes go straight through.
type slowConn struct {
	net.Conn
	arrived net.Conn // one end of a pipe, which gives reads their deadlines
	cancel  context.CancelFunc
}

// chunk is bytes in flight; without any, it is the end of the stream.
type chunk struct {
	bytes   []byte
	arrival time.Time
}

func (s *shaper) slow(conn net.Conn, domain string) net.Conn {
	ctx, cancel := context.WithCancel(context.Background())
	arrived, arriving := net.Pipe()
	flight, window := make(chan chunk, windowChunks), semaphore.NewWeighted(windowBytes)
	go s.launch(ctx, conn, domain, flight, window)
	go land(ctx, arriving, flight, window)
	return &slowConn{Conn: conn, arrived: arrived, cancel: cancel}
}

// launch stamps what the peer sends with its time of arrival.
func (s *shaper) launch(ctx context.Context, from io.Reader, domain string, flight chan<- chunk, window *semaphore.Weighted) {
	size := 64 << 10
	if s.shape.BitsPerSecond > 0 {
		size = min(size, max(1500, int(s.shape.BitsPerSecond/8*turn.Seconds())))
	}
	buffer := make([]byte, size)
	for {
		n, _ := from.Read(buffer) // a socket returns bytes or an error, never both
		if window.Acquire(ctx, int64(n)) != nil {
			return
		}
		left, arrival := s.carry(domain, n)
		select {
		case flight <- chunk{bytes: bytes.Clone(buffer[:n]), arrival: arrival}:
		case <-ctx.Done():
			return
		}
		// Running a little ahead of the link keeps it full although timers fire late.
		if n == 0 || sleep(ctx, time.Until(left)-2*turn) != nil {
			return
		}
	}
}

// land hands each chunk to the reader when it is due.
func land(ctx context.Context, to io.WriteCloser, flight <-chan chunk, window *semaphore.Weighted) {
	defer to.Close()
	for {
		select {
		case next := <-flight:
			if sleepUntil(ctx, next.arrival) != nil || len(next.bytes) == 0 {
				return
			}
			if _, err := to.Write(next.bytes); err != nil {
				return
			}
			window.Release(int64(len(next.bytes)))
		case <-ctx.Done():
			return
		}
	}
}

// sleepUntil leaves the last millisecond to the kernel. Go's timers can be that late, which would lengthen the link.
func sleepUntil(ctx context.Context, moment time.Time) error {
	err := sleep(ctx, time.Until(moment)-time.Millisecond)
	for err == nil && time.Now().Before(moment) {
		rest := unix.NsecToTimeval(max(0, time.Until(moment).Nanoseconds()))
		_, _ = unix.Select(0, nil, nil, nil, &rest) // a signal only ends it early
	}
	return err
}

func (c *slowConn) Read(p []byte) (int, error) { return c.arrived.Read(p) }

func (c *slowConn) SetReadDeadline(t time.Time) error {
	_ = c.arrived.SetReadDeadline(t) // fails only after the end of the stream, when reads no longer wait
	return nil
}

func (c *slowConn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *slowConn) Close() error {
	c.arrived.Close()
	c.cancel()
	return c.Conn.Close()
}
