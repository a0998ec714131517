package brokertest

import (
	"fmt"
	"strings"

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
