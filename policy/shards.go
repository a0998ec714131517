package policy

import (
	"slices"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// resize gives a vertex a number of tasks, the new ones without a node, and shares its shards out evenly while
// moving as few as that allows. Given the shards' loads, the hottest are the ones that go to the coolest tasks.
func resize(layout *cluster.Layout, count int, loads []int64) {
	if len(layout.Tasks) == 0 {
		for shard := range layout.Owners {
			layout.Owners[shard] = uint16(shard % count)
		}
	}
	layout.Tasks = append(layout.Tasks, make([]string, count)...)[:count]
	if loads == nil {
		loads = make([]int64, len(layout.Owners))
	}
	share, extra := len(layout.Owners)/count, len(layout.Owners)%count
	held, heat := make([]int, count), make([]int64, count)
	take := func(shard, task int) {
		if held[task] == share {
			extra--
		}
		layout.Owners[shard] = uint16(task)
		held[task]++
		heat[task] += loads[shard]
	}
	hasRoom := func(task int) bool { return held[task] < share || held[task] == share && extra > 0 }
	var loose []int
	for shard, owner := range layout.Owners {
		if int(owner) < count && hasRoom(int(owner)) {
			take(shard, int(owner))
		} else {
			loose = append(loose, shard)
		}
	}
	slices.SortStableFunc(loose, func(a, b int) int { return int(loads[b] - loads[a]) })
	for _, shard := range loose {
		coolest := -1
		for task := range count {
			if hasRoom(task) && (coolest < 0 || heat[task] < heat[coolest]) {
				coolest = task
			}
		}
		take(shard, coolest)
	}
}

// A shard moves only to take at least this part of the busiest task's load off it, as one in so many.
const leastGain = 50

// cool moves shards from the busiest task to the idlest for as long as that helps, and counts them.
func cool(layout *cluster.Layout, loads []int64) (moved int) {
	heat := make([]int64, len(layout.Tasks))
	for shard, load := range loads {
		heat[layout.Owners[shard]] += load
	}
	for {
		hot, cold := slices.Index(heat, slices.Max(heat)), slices.Index(heat, slices.Min(heat))
		best, gain := -1, heat[hot]/leastGain
		for shard, load := range loads {
			if g := min(load, heat[hot]-heat[cold]-load); int(layout.Owners[shard]) == hot && g > gain {
				best, gain = shard, g
			}
		}
		if best < 0 {
			return moved
		}
		layout.Owners[best] = uint16(cold)
		heat[hot] -= loads[best]
		heat[cold] += loads[best]
		moved++
	}
}
