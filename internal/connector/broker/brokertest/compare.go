package brokertest

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Payloads is a batch of different lines of about 100 bytes, and the same as messages.
func Payloads() (batch *tuple.Batch, messages [][]byte) {
	var rows [][]string
	for i := range tuple.BatchRows {
		line := fmt.Sprintf(`{"id":%d,"user":"%016x","page":"/%s","n":%d}`, i, tuple.Hash(fmt.Append(nil, i)), strings.Repeat("p", 45), i%97)
		rows, messages = append(rows, []string{line}), append(messages, []byte(line))
	}
	return Batch(rows...), messages
}

// Compare times a connector and its bare library by turns, each moving so many messages, and reports the speed of
// each and their ratio.
func Compare(b *testing.B, messages int, ours, bare func()) {
	var spent [2]time.Duration
	for turn := 0; b.Loop(); turn++ {
		for _, side := range []int{turn % 2, 1 - turn%2} {
			runtime.GC()
			began := time.Now()
			[]func(){ours, bare}[side]()
			spent[side] += time.Since(began)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(messages*b.N)/spent[0].Seconds(), "messages/s")
	b.ReportMetric(float64(messages*b.N)/spent[1].Seconds(), "bare-messages/s")
	b.ReportMetric(100*spent[1].Seconds()/spent[0].Seconds(), "%-of-bare")
}
