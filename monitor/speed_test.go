package monitor

import (
	"math"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

func near(got, want float64) bool { return math.Abs(got-want) < 1e-6 }

// hearSource gives a view some quick moments of one source task, which is on node a.
func hearSource(view *View, moments int, moment cluster.Moment, task cluster.TaskTally) Subject {
	moment.Period, moment.Runs = quickTick, []cluster.RunTally{{Period: quickTick, Tasks: []cluster.TaskTally{task}}}
	for range moments {
		moment.Sequence = uint64(len(view.nodes["a"].moments) + 1)
		view.Hear("a", []cluster.Moment{moment})
	}
	return Subject{Demands: []cluster.Demand{{Name: "in"}}, Placement: cluster.Placement{{Tasks: []string{"a"}}}}
}

func TestAStarvedNodeIsSlowAndItsTuplesCostNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		cores, process, throttled float64
		speed, cpu, upkeep        float64
	}{
		"left alone":          {cores: 2, process: 1.1, speed: 1, cpu: 1, upkeep: 0.1},
		"crowded out":         {cores: 2, process: 0.25, speed: 0.25, cpu: 0.25},
		"at its quota":        {cores: 0.25, process: 0.25, throttled: 0.75, speed: 1, cpu: 0.25},
		"kept from its quota": {cores: 0.5, process: 0.1, speed: 0.2, cpu: 0.1},
	} {
		var view View
		moment := cluster.Moment{Node: cluster.NodeSample{Cores: c.cores}, Process: c.process, Throttled: c.throttled}
		run := hearSource(&view, 8, moment, cluster.TaskTally{Busy: quickTick, Computing: quickTick})
		// Its speed is remembered once the work has left.
		task := view.Read(run).Vertices["in"].Tasks[0]
		hearSource(&view, 8, cluster.Moment{}, cluster.TaskTally{})
		if speed := view.Samples(nil).Nodes["a"].Speed; !near(speed, c.speed) || !near(task.CPU, c.cpu) || !near(task.Upkeep, c.upkeep) {
			t.Errorf("%s: the speed is %v, and the task %+v", name, speed, task)
		}
	}
}

func TestAWindowHasTheNewestRateAndNothingFromBeforeItsStart(t *testing.T) {
	var view View
	hearSource(&view, 20, cluster.Moment{}, cluster.TaskTally{Out: 25, Arrived: 25})
	run := hearSource(&view, 2, cluster.Moment{}, cluster.TaskTally{Out: 50, Arrived: 200, Backlog: 300, Counted: true, Watched: quickTick})
	if in := view.Recent(run, time.Time{}, 2*quickTick).Vertices["in"]; in.Offered != 800 || in.Backlog != 300 || in.Tasks[0].Out != 200 {
		t.Errorf("the source reads as %+v", in)
	}
	if sample := view.Recent(run, time.Now(), keptTime); len(sample.Vertices) > 0 {
		t.Errorf("a window that has only just begun has %+v", sample)
	}
	hearSource(&view, 4, cluster.Moment{}, cluster.TaskTally{Backlog: 300, Counted: true})
	if in := view.Recent(run, time.Time{}, 2*quickTick).Vertices["in"]; !in.Stale {
		t.Errorf("a source that is stuck in a read reads as %+v", in)
	}
	hearSource(&view, 1, cluster.Moment{}, cluster.TaskTally{Arrived: 1000, Backlog: 1300, Counted: true, Watched: 5 * quickTick})
	if in := view.Recent(run, time.Time{}, 2*quickTick).Vertices["in"]; in.Offered != 800 {
		t.Errorf("after a long read the source is offered %v", in.Offered)
	}
	hearSource(&view, 2, cluster.Moment{}, cluster.TaskTally{Out: 50, Arrived: 50})
	if in := view.Recent(run, time.Time{}, 2*quickTick).Vertices["in"]; in.Offered != 0 {
		t.Errorf("a source that cannot count a backlog is offered %v", in.Offered)
	}
}
