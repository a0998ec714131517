package store

// A fold costs about what it writes, so one is due once the debt since the last is as large as what that wrote.
// Folding then takes a constant share of the work, and the files stay within about twice the state.
const (
	minDebt = 16 << 20
	// chunkDebt stands for a chunk's place in the index and its read at a restore, however empty it is.
	chunkDebt = 1 << 10
	// commitDebt brings on a fold in a quiet job, where a few bytes of delta may have dropped most of the state.
	commitDebt = 32 << 10
	// After a failure, as on a full disk, a fold waits for this fraction of its usual debt.
	retryFraction = 16
)

// schedule decides when to fold. All its amounts are bytes.
type schedule struct {
	folded, debt, retryAt int64
}

func (s *schedule) wrote(size int64, chunks int) { s.debt += size + int64(chunks)*chunkDebt }

// assumeFolded counts bytes that Open found as the work of an earlier fold.
func (s *schedule) assumeFolded(size int64) { s.folded, s.debt = s.folded+size, s.debt-size }

func (s *schedule) forgot(size int64) {
	size = min(size, s.folded)
	s.folded, s.debt = s.folded-size, s.debt+size
}

func (s *schedule) limit() int64 { return max(s.folded, minDebt) }

// commit notes a commit, and reports whether a fold is due.
func (s *schedule) commit() bool {
	if s.debt > 0 {
		s.debt += commitDebt
	}
	return s.debt >= max(s.limit(), s.retryAt)
}

func (s *schedule) succeeded(paid, size int64, chunks int) {
	*s = schedule{folded: size + int64(chunks)*chunkDebt, debt: s.debt - paid}
}

func (s *schedule) failed() { s.retryAt = s.debt + s.limit()/retryFraction }
