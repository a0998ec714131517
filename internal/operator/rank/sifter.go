package rank

import (
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Boards are flushed once they have been offered boardBytes. Each record counts for recordBytes more than its length.
const boardBytes, recordBytes = 8 << 20, 64

// sifter offers each row to the board of its pane and ranking. A window's best rows are among the best of its panes.
// A row of a windowed input is taken to be in a window of one microsecond, the last of its own.
// Without any window, every row is at time 0, in one that only the end of the input closes.
type sifter struct {
	*recorder
	grid  window.Grid
	clock window.Clock
	// lead is how far the Time column is ahead of a row's moment.
	lead    int64
	boards  boards
	offered int
	// No window of a row that is held ends before nextEnd.
	nextEnd int64
}

func newSifter(r *recorder, nextEnd int64) sifter {
	s := sifter{recorder: r, nextEnd: nextEnd}
	switch {
	case r.MakesWindows():
		s.grid, s.clock = r.Grid, window.NewClock(r.Zone, r.Grid)
	case r.Time >= 0:
		s.grid, s.lead = window.NewGrid(1, 1), 1
	default:
		end := window.Clamp(tuple.EndOfTime)
		s.grid = window.NewGrid(end, end)
	}
	return s
}

// sift takes a batch. Open gives the board of a row at a grid time, or nil if it has disposed of the row itself.
// It is not asked about a row of the same pane and ranking as the one before.
func (s *sifter) sift(b *tuple.Batch, open func(b *tuple.Batch, row int, t int64) *board) {
	scores := s.scores(b)
	var ranking *board
	for row, kind := range scores.Kinds {
		if kind == unranked {
			continue
		}
		var t int64
		if s.Time >= 0 {
			times := &b.Columns[s.Time]
			if !window.Holds(times.Kinds[row], times.Words[row]) {
				s.rejectTimeless(b, row)
				continue
			}
			t = s.clock.GridTime(int64(times.Words[row])) - s.lead
		}
		if ranking == nil || uint64(ranking.end-1-t) >= uint64(s.grid.Pane) ||
			!s.sole && string(s.groups.Key(row)) != string(ranking.group) {
			if ranking = open(b, row, t); ranking == nil {
				continue
			}
		}
		if kind == tuple.Int && int64(scores.Words[row]) < ranking.bar {
			continue
		}
		if score := scores.Value(row); !ranking.outclasses(s.Definition, score) {
			rec := s.record(b, row, score)
			ranking.offer(s.Definition, rec)
			s.offered += len(rec) + recordBytes
		}
	}
}

func (s *sifter) rejectTimeless(b *tuple.Batch, row int) {
	if s.MakesWindows() {
		s.reject(b, row, window.Timeless)
	} else {
		s.reject(b, row, "window_end is no longer a time; change it only after the top")
	}
}

func (s *sifter) boardAt(t int64, group []byte) (ranking *board, created bool) {
	if ranking, created = s.boards.find(window.Floor(t, s.grid.Pane)+s.grid.Pane, group); created {
		s.nextEnd = min(s.nextEnd, s.grid.FirstEnd(t))
	}
	return ranking, created
}

func (s *sifter) empty() {
	s.boards.reset()
	s.offered = 0
}
