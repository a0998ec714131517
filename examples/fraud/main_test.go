package main

import (
	"slices"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/sdk/sdktest"
)

func TestTravel(t *testing.T) {
	noon := time.Date(2024, 6, 1, 12, 0, 0, 0, time.UTC)
	task := sdktest.Keyed(t, &Travel{Within: time.Hour}, "card")
	if alerts := task.SendAt(noon, Payment{"a", "FR", 20}, Payment{"b", "US", 5}, Payment{"a", "FR", 8}); len(alerts) > 0 {
		t.Errorf("payments at home gave %v", alerts)
	}
	task.Restart()
	alerts := task.SendAt(noon.Add(time.Minute), Payment{"a", "BR", 900})
	if want := []Alert{{"a", "BR", "FR", 900, 60}}; !slices.Equal(alerts, want) {
		t.Errorf("got %v, want %v", alerts, want)
	}
	task.AdvanceTo(noon.Add(time.Hour))
	if alerts := task.SendAt(noon, Payment{"b", "JP", 5}); len(alerts) > 0 {
		t.Errorf("a card that should be forgotten gave %v", alerts)
	}
	if task.Send(Payment{Card: "c"}); len(task.Rejects) != 1 {
		t.Errorf("the rejects are %q", task.Rejects)
	}
}
