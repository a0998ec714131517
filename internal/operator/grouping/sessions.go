package grouping

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/operator/fold"
	"github.com/thalweg-io/thalweg/internal/operator/keyed"
	"github.com/thalweg-io/thalweg/internal/operator/window"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// sessions is the aggregate over bursts of a key's rows. Time is cut into panes as long as the gap, so a key's rows
// in one pane are always of one session, in whatever order they come. When the gap after such a group has passed,
// it joins the key's group in the next pane if that starts soon enough, and is emitted otherwise.
type sessions struct {
	*intake
	out *output
	gap int64
	// earliest and latest are which of the folder's values hold a group's range of times.
	earliest, latest int

	// No pane is before oldestPane. Timers, in order, are for the groups of timedPane; their keys are in timerKeys.
	oldestPane, timedPane int64
	timers                []timer
	timerKeys             []byte
	// timerRoom is the memory of timers, which lose their front as they fire.
	timerRoom []timer
	warmer    state.Warmer
}

// timersWarmed is how many timers have their groups fetched together.
const timersWarmed = 128

// usualKey is about the length of a key that is one number.
const usualKey = 8

func newSessions(in *intake, out *output) *sessions {
	values := len(in.def.Values)
	return &sessions{
		intake: in, out: out, gap: in.def.Gap, earliest: values, latest: values + 1,
		oldestPane: keyed.Oldest(partGroups, in.env.Shards...), timedPane: tuple.StartOfTime,
	}
}

func (s *sessions) Process(b *tuple.Batch) {
	for _, row := range s.take(b) {
		t, shard := int64(s.times[row]), s.env.Shards[s.shardIndex(row)]
		if t+s.gap <= shard.Watermark {
			s.placeOverdue(row, shard, t)
			continue
		}
		pane := window.Floor(t, s.gap)
		s.place(row, shard, shard.Table(groupsAt(pane)))
		s.oldestPane = min(s.oldestPane, pane)
		if pane == s.timedPane {
			added := s.newTimer(t, s.keys.Key(int(row)))
			at, _ := slices.BinarySearchFunc(s.timers, added, byDue)
			s.timers = slices.Insert(s.timers, at, added)
		}
	}
	s.locate()
	s.fold()
}

// placeOverdue handles a row whose own gap has passed. It is late unless it touches a session that is still open.
func (s *sessions) placeOverdue(row int32, shard *state.Shard, t int64) {
	// The rows before it may have opened that session.
	s.locate()
	s.fold()
	s.slots = s.slots[:0]
	current := window.Floor(window.Clamp(shard.Watermark), s.gap)
	for _, pane := range [...]int64{current - s.gap, current} {
		if table := s.startsBefore(t+s.gap, shard, pane, s.keys.Key(int(row))); table != nil {
			s.place(row, shard, table)
			return
		}
	}
	s.rejectLate(row, t+s.gap)
}

// startsBefore returns a pane's table if the key has a group there that starts before t.
func (s *sessions) startsBefore(t int64, shard *state.Shard, pane int64, key []byte) *state.Table {
	if table := shard.Lookup(groupsAt(pane)); table != nil {
		if start, found := s.folder.Moment(s.earliest, table.Get(tuple.Hash(key), key)); found && start < t {
			return table
		}
	}
	return nil
}

func (s *sessions) newTimer(latest int64, key []byte) timer {
	s.timerKeys = append(s.timerKeys, key...)
	return timer{due: latest + s.gap, keyAt: len(s.timerKeys) - len(key), keyEnd: len(s.timerKeys)}
}

func (s *sessions) setTimers(pane int64) {
	groups := 0
	for shard := range s.env.Owned {
		if table := shard.Lookup(groupsAt(pane)); table != nil {
			groups += table.Len()
		}
	}
	if groups > cap(s.timerRoom) || groups < cap(s.timerRoom)/4 {
		s.timerRoom = make([]timer, 0, groups+groups/8)
	}
	s.timedPane, s.timers, s.timerKeys = pane, s.timerRoom, slices.Grow(s.timerKeys[:0], groups*usualKey)
	for shard := range s.env.Owned {
		for g := range fold.Groups(shard, shard.Lookup(groupsAt(pane))) {
			latest, _ := s.folder.Moment(s.latest, g.Cells)
			s.timers = append(s.timers, s.newTimer(latest, g.Key))
		}
	}
	sortTimers(s.timers)
}

func (s *sessions) Advance(watermark int64) {
	now := window.Clamp(watermark)
	for s.oldestPane <= now-s.gap {
		pane := s.oldestPane
		over, fresh := pane+2*s.gap <= now, s.timedPane != pane
		if fresh {
			s.setTimers(pane)
		}
		for fired := 0; len(s.timers) > 0 && s.timers[0].due <= now; s.timers = s.timers[1:] {
			if fired%timersWarmed == 0 {
				s.warm(s.timers[:min(timersWarmed, len(s.timers))], now)
			}
			fired++
			// Fresh timers name each group once, so there is no need to erase them from a pane about to be dropped.
			s.fire(s.timers[0], !over || !fresh)
		}
		if !over {
			break
		}
		for shard := range s.env.Owned {
			dropGroups(shard, groupsAt(pane))
		}
		s.oldestPane = keyed.Oldest(partGroups, s.env.Shards...)
	}
	s.out.flush()
}

// warm fetches the groups that fire will look up for those of some timers that are due.
func (s *sessions) warm(timers []timer, now int64) {
	for _, t := range timers {
		if t.due > now {
			break
		}
		hash := tuple.Hash(s.timerKeys[t.keyAt:t.keyEnd])
		shard := s.env.Shard(hash)
		s.warmer.Add(shard.Lookup(groupsAt(s.timedPane)), hash)
		s.warmer.Add(shard.Lookup(groupsAt(s.timedPane+s.gap)), hash)
	}
	s.warmer.Warm()
}

func (s *sessions) fire(t timer, erase bool) {
	g := s.lookUp(groupsAt(s.timedPane), s.timerKeys[t.keyAt:t.keyEnd])
	if latest, found := s.folder.Moment(s.latest, g.Cells); !found || latest+s.gap != t.due {
		return
	}
	if next := s.startsBefore(t.due, g.Shard, s.timedPane+s.gap, g.Key); next != nil {
		s.folder.Merge(g.Shard, next, g)
	} else {
		start, _ := s.folder.Moment(s.earliest, g.Cells)
		s.out.addWindow(g, start, t.due)
	}
	if erase {
		s.folder.Erase(g)
	}
}
