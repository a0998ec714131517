package operator

import (
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// sieve is what the operators share that pass a tuple on, or not, by what its key has had before.
type sieve struct {
	env     keyed.Env
	in      tuple.Stream
	key     []int
	time    int
	columns carried

	keys tuple.Keys
	// rows holds those of the batch that pass.
	rows   []int32
	warmer state.Warmer
	part   tuple.Batch
}

var sieveTable = state.TableID{Part: 1}

// newSieve returns a sieve for each task to copy, and a plan that lacks Signature and Open.
func newSieve(in tuple.Stream, later tuple.Needs, key []string, usesTime bool) (s sieve, plan *Plan, err error) {
	s = sieve{in: in, time: in.Schema.Index(tuple.EventTime)}
	if s.key, err = namedColumns(in, "key", key); err != nil {
		return s, nil, err
	}
	if usesTime && s.time < 0 {
		return s, nil, &job.KeyError{Cause: "its input has no event time"}
	}
	plan = &Plan{Keyed: true, Key: s.key, Ordered: true}
	s.columns, plan.Out = carry(in, later)
	return s, plan, nil
}

func (s *sieve) begin(b *tuple.Batch) {
	s.keys.Fill(b, s.key)
	s.rows = s.rows[:0]
}

// rowsWarmed is how many rows have their entries fetched together.
const rowsWarmed = 128

// warm fetches the entries of the rows from one on, in the table that they are likeliest to use.
func (s *sieve) warm(row int, id state.TableID) {
	// Small tables stay in the cache by themselves.
	const cachedKeys = 512
	if table := s.env.Shard(s.keys.Hashes[row]).Lookup(id); table == nil || table.Len() <= cachedKeys {
		return
	}
	for _, hash := range s.keys.Hashes[row:min(row+rowsWarmed, len(s.keys.Hashes))] {
		s.warmer.Add(s.env.Shard(hash).Lookup(id), hash)
	}
	s.warmer.Warm()
}

func (s *sieve) timeOf(b *tuple.Batch, row int) int64 {
	return window.Confine(int64(b.Columns[s.time].Words[row]))
}

func (s *sieve) emit(b *tuple.Batch) {
	if len(s.rows) > 0 {
		s.env.Emit(s.columns.pick(&s.part, b, s.rows))
	}
}

// dropBefore forgets the tables whose Time is earlier.
func (s *sieve) dropBefore(time int64) {
	for shard := range s.env.Owned {
		keyed.DropBefore(shard, sieveTable.Part, time)
	}
}
