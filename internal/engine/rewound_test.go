package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
)

// markedSink skips the output that its destination has, as those with a marker do.
type markedSink struct {
	connector.Sink
	destination *[]byte
}

func (s markedSink) Published() (int64, error) { return int64(len(*s.destination)), nil }
func (s markedSink) Sync() error               { return nil }

func (s markedSink) Publish(offset int64, output []byte) error {
	had := len(*s.destination) - int(offset)
	if had < 0 {
		return fmt.Errorf("a hole before byte %d", offset)
	}
	*s.destination = append(*s.destination, output[min(had, len(output)):]...)
	return nil
}

func TestOutputAfterARewindFollowsThatOfForgottenEpochs(t *testing.T) {
	const forgotten, rows = "{\"n\":30}\n", "{\"n\":1}\n{\"n\":2}\n"
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "in.jsonl"), []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	graph := compileJob(t, fmt.Sprintf(
		"name: j\nsources: {in: {type: file, path: %[1]s/in.jsonl}}\nsinks: {out: {type: file, inputs: [in], path: %[1]s/out}}", dir))
	destination, plan := []byte(forgotten), graph.Vertices[1].Sink
	open := plan.Open
	plan.Open = func(env connector.SinkEnv) (connector.Sink, error) {
		env.Marker()
		encoder, err := open(env)
		return markedSink{encoder, &destination}, err
	}
	c, placement := newTestCluster(t, graph), place(graph, []string{"a"}, single)
	c.config.Rewound = true
	c.restart(placement)
	c.cut(cluster.Plain)
	c.restart(placement) // before the first commit
	c.finish()
	stop(c.runs)
	if string(destination) != forgotten+rows {
		t.Errorf("the destination has %q", destination)
	}
}
