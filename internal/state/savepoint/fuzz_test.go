package savepoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"testing"

	"github.com/zeebo/xxh3"
)

// readOnly holds objects in memory.
type readOnly struct {
	objects
	content map[string][]byte
}

func (r readOnly) get(_ context.Context, key string, _ int64) (io.ReadCloser, error) {
	content, there := r.content[path.Base(key)]
	if !there {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(content)), nil
}

// The manifest gets a right checksum, since the fuzzer would never find one.
func FuzzSavepoints(f *testing.F) {
	data, name := []byte("a shard's base"), shardName("count", 0)
	encoder, _ := compressor()
	body, _ := json.Marshal(contents{manifestOf("job"), map[string]sum{name: sumOf(data)}})
	f.Add(body, encoder.EncodeAll(data, nil))
	f.Add([]byte(`{"shards":{"count.0":{"size":-1}}}`), []byte(nil))
	f.Fuzz(func(t *testing.T, body, object []byte) {
		sealed := fmt.Appendf(nil, `{"format":1,"checksum":"%d","contents":%s}`, xxh3.Hash(body), body)
		for _, manifest := range [][]byte{body, sealed} {
			p := &Place{objects: readOnly{content: map[string][]byte{manifestName: manifest, objectOf(name, sumOf(data)): object}}}
			if _, err := p.Manifest(t.Context()); err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
				t.Fatal(err)
			}
			if got, err := p.ReadShard(t.Context(), "count", 0); err == nil && sumOf(got) != p.sums[name] {
				t.Fatalf("%q passed for the shard", got)
			}
		}
	})
}
