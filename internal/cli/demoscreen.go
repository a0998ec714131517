package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/big"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/thalweg-io/thalweg/internal/client"
)

// demoClicks bounds what the screen remembers, as `demo --keep` may run for days.
const demoClicks = 3600 * demoRate

// demoScreen is the far end of the demo's sink. Click number seq is for page seq % demoPages, so the count that
// follows each is known, and a click that was lost or counted twice spoils every later count of its page.
type demoScreen struct {
	listener net.Listener

	mu    sync.Mutex
	seen  big.Int
	found demoCheck
	// latencies and longestPause cover the new results since restart.
	latencies    []time.Duration
	longestPause time.Duration
	lastResult   time.Time
}

// demoCheck is what the results so far come to.
type demoCheck struct {
	newest, missing, repeated int64
	// wrong is the first result that is.
	wrong string
}

func newDemoScreen() (*demoScreen, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &demoScreen{listener: listener}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.receive(conn)
		}
	}()
	return s, nil
}

func (s *demoScreen) address() string { return s.listener.Addr().String() }
func (s *demoScreen) close()          { s.listener.Close() }

// receive drops the half line that a killed agent may leave.
func (s *demoScreen) receive(conn net.Conn) {
	defer conn.Close()
	lines := bufio.NewReader(conn)
	for line, err := lines.ReadSlice('\n'); err == nil; line, err = lines.ReadSlice('\n') {
		s.take(line, time.Now())
	}
}

func (s *demoScreen) take(line []byte, now time.Time) {
	var row struct{ Page, N, Seq, Due int64 }
	err := json.Unmarshal(line, &row)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil || row.Seq < 0 || row.Page != row.Seq%demoPages || row.N != row.Seq/demoPages+1:
		if s.found.wrong == "" {
			s.found.wrong = fmt.Sprintf("%q, where n must be %d", line, row.Seq/demoPages+1)
		}
	case row.Seq >= demoClicks:
	case s.seen.Bit(int(row.Seq)) == 1:
		s.found.repeated++
	default:
		s.seen.SetBit(&s.seen, int(row.Seq), 1)
		s.found.newest = max(s.found.newest, row.Seq)
		if len(s.latencies) < 2*demoSample {
			s.latencies = append(s.latencies, now.Sub(time.UnixMicro(row.Due)))
		}
		s.longestPause, s.lastResult = max(s.longestPause, now.Sub(s.lastResult)), now
	}
}

// restart begins a new sample.
func (s *demoScreen) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latencies, s.longestPause, s.lastResult = s.latencies[:0], 0, time.Now()
}

func (s *demoScreen) sampled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.latencies)
}

// figures describes a sample that is not empty.
func (s *demoScreen) figures() (_ client.Latency, longestPause time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.Sort(s.latencies)
	at := func(percent int) float64 { return s.latencies[(len(s.latencies)-1)*percent/100].Seconds() * 1000 }
	return client.Latency{P50: at(50), P99: at(99), Samples: len(s.latencies)}, s.longestPause
}

// check counts as missing the clicks below end that no result has come for.
func (s *demoScreen) check(end int64) demoCheck {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.found
	for seq := range int(end) {
		found.missing += int64(1 - s.seen.Bit(seq))
	}
	return found
}
