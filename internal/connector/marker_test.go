package connector

import (
	"testing"

	"github.com/thalweg-io/thalweg/internal/state"
)

func TestAMarkerIsSharedOnlyAsFarAsTheSavepoint(t *testing.T) {
	shard := state.NewShard()
	open := func(id string, sealed int64) Marker {
		SaveNumber(shard, SealedNote, sealed)
		return SinkEnv{ID: id, Shard: shard}.Marker()
	}
	saved, restored, recovered := open("saved", 0), open("restored", 10), open("restored", 30)
	if restored != recovered || restored.Key != "saved" {
		t.Fatalf("the restored job has %+v, and after a recovery %+v", restored, recovered)
	}
	for _, c := range []struct {
		marker            Marker
		published, offset int64
		writer            string
		good              bool
	}{
		{saved, 0, 0, "", true}, {saved, 20, 10, "saved", true}, {saved, 5, 10, "saved", false}, {saved, 20, 10, "restored", false},
		{restored, 10, 5, "saved", true}, {restored, 11, 10, "saved", false}, {restored, 20, 10, "restored", true},
	} {
		if err := c.marker.Check(c.published, c.writer, c.offset); (err == nil) != c.good {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
