package policy

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// measure also reports CPU time, the collector's included, which a busy machine does not inflate.
func measure(b *testing.B, do func()) {
	spent := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := spent()
	for b.Loop() {
		do()
	}
	b.ReportMetric((spent()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}

func BenchmarkPlan10000TasksOn1000Nodes(b *testing.B) {
	r := largeCase()
	for _, policy := range Policies {
		b.Run(policy, func(b *testing.B) { measure(b, func() { planned(b, r, policy) }) })
	}
}

func BenchmarkAdjust10000TasksOn1000Nodes(b *testing.B) {
	for _, policy := range Policies[:3] {
		r := largeCase()
		plan := planned(b, r, policy)
		r.Goals.Policy, r.Placement, r.Holders = policy, plan.Placement, plan.Copies
		r.Demands[0].Hints.Rate *= 1.3
		r = observed(r, 1.3e6)
		b.Run(policy, func(b *testing.B) {
			measure(b, func() {
				if _, err := new(Adjuster).Adjust(r, time.Unix(1, 0)); err != nil {
					b.Fatal(err)
				}
			})
		})
	}
}

func BenchmarkRecoverWordCountOn5Nodes(b *testing.B) {
	for name, rate := range map[string]float64{"flat-out": 0, "paced": 8e6} {
		r := onCluster("aaaaa", wordCount(rate)...)
		plan := planned(b, r, Auto)
		r.Placement, r.Holders = plan.Placement, plan.Copies
		r.Nodes = slices.DeleteFunc(r.Nodes, func(n cluster.Node) bool { return n.Name == plan.Placement[2].Tasks[0] })
		b.Run(name, func(b *testing.B) { measure(b, func() { planned(b, r, Auto) }) })
	}
}
