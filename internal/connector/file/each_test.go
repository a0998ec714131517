package file

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestFiniteInputOnEachNodeDoesNotEndWithoutAnAbsentOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "app.log")
	if err := os.WriteFile(path, []byte("one\ntwo\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	config := Source{Path: path, Each: job.Mapping[string]{{Key: "role", Value: "web"}}}
	plan, err := config.Bind(connector.Use{Setting: connector.Cluster, Needs: tuple.Needs{"_node": true}})
	if err != nil {
		t.Fatal(err)
	}
	own := state.NewShard()
	for _, run := range []struct {
		node       string
		other      *state.Shard
		nodes, why string
	}{
		{"a", state.NewShard(), "aa", "the files on b"},
		{"a", nil, "", ""},
		// The shard has been given to another node, whose files are its own even if they look the same.
		{"c", nil, "cc", ""},
	} {
		var nodes, why string
		source, err := plan.Open(connector.SourceEnv{
			Host:  connector.Host{Files: connector.AllowAll(), Node: cluster.Node{Name: run.node, Labels: plan.Each}},
			Homes: []string{run.node, "b"}, Shards: []*state.Shard{own, run.other},
			Emit:    func(b *tuple.Batch) { nodes += strings.Repeat(string(b.Columns[0].Bytes(0)), b.Len) },
			Waiting: func(cause error) { why = cause.Error() },
		})
		var progress connector.Progress
		for err == nil && progress.Next.IsZero() && progress.Watermark != tuple.EndOfTime {
			progress, err = source.Read(10)
		}
		if err != nil {
			t.Fatal(err)
		}
		source.Save()
		source.Close()
		if ended := progress.Watermark == tuple.EndOfTime; nodes != run.nodes || ended != (run.why == "") || !strings.Contains(why, run.why) {
			t.Errorf("%+v: read on %q, ended %t, waiting for %q", run, nodes, ended, why)
		}
	}
}
