package kafka

import (
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxBatch is the most that one batch of messages may decompress to.
	maxBatch = 128 << 20
	// fetchAllowance is how much is decompressed before the task has to take some.
	fetchAllowance = 32 << 20
)

// errAllowanceSpent is no failure: the library keeps the batches before it, and fetches the rest again.
var errAllowanceSpent = errors.New("enough has been decompressed for now")

// allowance decompresses until it is spent. The library bounds each batch, but not the sum of the thousands that one
// fetch can hold. The zero value decompresses nothing.
type allowance struct {
	bounded kgo.Decompressor
	left    atomic.Int64
}

func (d dialer) newAllowance() (*allowance, error) {
	// Only a client makes a decompressor with a bound.
	client, err := d.client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	a := &allowance{bounded: client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)}
	a.renew()
	return a, nil
}

func (a *allowance) renew() { a.left.Store(fetchAllowance) }

// Decompress implements kgo.Decompressor.
func (a *allowance) Decompress(batch []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if a.left.Load() <= 0 {
		return nil, errAllowanceSpent
	}
	records, err := a.bounded.Decompress(batch, codec)
	a.left.Add(-int64(len(records)))
	return records, err
}
