package stdio

import (
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestInputOutlivesItsTask(t *testing.T) {
	plan, err := new(Source).Bind(connector.Use{Needs: tuple.Needs{"line": true}})
	if err != nil {
		t.Fatal(err)
	}
	text := strings.Repeat("first\nand second\n", 50000)
	var got []byte
	env := connector.SourceEnv{
		Host: connector.Host{Stdin: strings.NewReader(text)}, Shards: []*state.Shard{state.NewShard()}, Wake: func() {},
		Emit: func(b *tuple.Batch) {
			for row := range b.Len {
				got = append(append(got, b.Columns[0].Bytes(row)...), '\n')
			}
		},
	}
	for progress := (connector.Progress{}); progress.Watermark != tuple.EndOfTime; {
		source, _ := plan.Open(env)
		if progress, err = source.Read(1000); err != nil {
			t.Fatal(err)
		}
		source.Close()
	}
	if string(got) != text {
		t.Errorf("read %d bytes, which are not the %d written", len(got), len(text))
	}
}
