package store

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
)

// runEpochs appends and folds, and returns the newest point acknowledged. It repeats a failed append up to retries times.
func runEpochs(t *testing.T, s *Store, owners []*owner, retries int, cause error) (acked cluster.Point) {
	for epoch := uint64(1); epoch <= 9; epoch++ {
		a, b := owners[0].cut(at(epoch)), owners[1].cut(at(epoch))
		for err := s.Append(a, b); err != nil; err = s.Append(a, b) {
			if !errors.Is(err, cause) || s.Holds(first, at(epoch)) {
				t.Fatalf("after %q, the newest points are %v", err, s.Points(first))
			}
			if retries--; retries < 0 {
				return acked
			}
		}
		acked = at(epoch)
		if epoch%3 == 2 {
			if err := s.fold(t.Context(), at(epoch-1)); err != nil && !errors.Is(err, cause) {
				t.Fatal(err)
			}
		}
	}
	return acked
}

// checkRestart wants the point acknowledged, and whatever else is claimed, to be as its owner had it.
func checkRestart(t *testing.T, d *fakeDisk, owners []*owner, acked cluster.Point) {
	t.Helper()
	s := opened(t, d)
	// What a restart claims must outlast a power cut in its turn.
	later := opened(t, d.crash(nil))
	for _, o := range owners {
		for p := range o.was {
			if p == acked || s.Holds(o.id, p) {
				o.check(t, s, p)
				o.check(t, later, p)
			}
		}
	}
}

const stepsOfRunEpochs = 50

func TestPowerCutAtEveryStep(t *testing.T) {
	for step := range stepsOfRunEpochs + 1 {
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			d, owners := newFakeDisk(), []*owner{newOwner(first), newOwner(second)}
			s := opened(t, d)
			d.failFrom(step, math.MaxInt, syscall.EIO)
			acked := runEpochs(t, s, owners, 0, syscall.EIO)
			if step == stepsOfRunEpochs && acked != at(9) {
				t.Fatal("the run has more steps than are tried")
			}
			checkRestart(t, d.crash(nil), owners, acked)
			for seed := range uint64(12) {
				t.Log("seed", seed)
				checkRestart(t, d.crash(rand.New(rand.NewPCG(seed, uint64(step)))), owners, acked)
			}
		})
	}
}

func TestFullDiskAtEveryStep(t *testing.T) {
	for step := range stepsOfRunEpochs {
		for length := 1; length <= 5; length++ {
			t.Run(fmt.Sprintf("steps %d+%d", step, length), func(t *testing.T) {
				d, owners := newFakeDisk(), []*owner{newOwner(first), newOwner(second)}
				s := opened(t, d)
				d.failFrom(step, length, syscall.ENOSPC)
				if acked := runEpochs(t, s, owners, length, syscall.ENOSPC); acked != at(9) {
					t.Fatalf("stuck at %v", acked)
				}
				owners[0].check(t, s, at(9))
				checkRestart(t, d.crash(nil), owners, at(9))
				must(t, opened(t, d.crash(nil)).Damage())
			})
		}
	}
}

func TestRestartAfterAFailedSyncClaimsNothingUnsynced(t *testing.T) {
	d, o := newFakeDisk(), newOwner(first)
	s := opened(t, d)
	must(t, s.Append(o.cut(at(1))))
	d.failFrom(1, 1, syscall.EIO)
	if err := s.Append(o.cut(at(2))); !errors.Is(err, syscall.EIO) {
		t.Fatal(err)
	}
	checkRestart(t, d, []*owner{o}, at(1))
}

func TestRestartSyncsWhatAKilledProcessWrote(t *testing.T) {
	d, o := newFakeDisk(), newOwner(first)
	must(t, opened(t, d).Append(o.cut(at(1))))
	onlyFile(d).synced = nil
	clear(d.synced)
	checkRestart(t, d, []*owner{o}, at(1))
}
