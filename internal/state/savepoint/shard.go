package savepoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/url"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
)

const (
	shardSuffix   = ".zst"
	checksAtATime = 8
)

// sum describes a shard's base before compression.
type sum struct {
	Size     int64  `json:"size"`
	Checksum uint64 `json:"checksum,string"`
}

func sumOf(data []byte) sum { return sum{int64(len(data)), xxh3.Hash(data)} }

// One shard is compressed at a time, which leaves the other cores to the jobs.
var compressor = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
})

func shardName(vertex string, index int) string {
	return fmt.Sprintf("%s.%d", url.QueryEscape(vertex), index)
}

// objectOf names a shard's object after its checksum, so that a rival for the place never replaces it with other bytes.
func objectOf(shard string, s sum) string {
	return fmt.Sprintf("%s.%016x%s", shard, s.Checksum, shardSuffix)
}

// WriteShard stores a shard's base, for this Place's Finish.
func (p *Place) WriteShard(ctx context.Context, vertex string, index int, data []byte) (err error) {
	defer p.named(&err)
	if err := p.vacant(ctx); err != nil {
		return err
	}
	encoder, err := compressor()
	if err != nil {
		return err
	}
	name, s := shardName(vertex, index), sumOf(data)
	if err := p.objects.put(ctx, p.key(objectOf(name, s)), encoder.EncodeAll(data, nil), true); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.written == nil {
		p.written = map[string]sum{}
	}
	p.written[name] = s
	return nil
}

// collectSums returns those of the vertices' shards, each of which must have been written here and still be there.
func (p *Place) collectSums(ctx context.Context, vertices []Vertex) (map[string]sum, error) {
	sums := map[string]sum{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(checksAtATime)
	for _, v := range vertices {
		for index := range v.Shards {
			name := shardName(v.Name, index)
			p.mu.Lock()
			s, wrote := p.written[name]
			p.mu.Unlock()
			sums[name] = s
			group.Go(func() error {
				_, err := p.read(ctx, objectOf(name, s), 1)
				if !wrote || errors.Is(err, fs.ErrNotExist) {
					return fmt.Errorf("the shard %s is missing; nothing may clear the place while a savepoint is written", name)
				}
				return err
			})
		}
	}
	return sums, group.Wait()
}

// ReadShard returns a shard's base, checked against the manifest.
func (p *Place) ReadShard(ctx context.Context, vertex string, index int) (data []byte, err error) {
	defer p.named(&err)
	p.mu.Lock()
	sums := p.sums
	p.mu.Unlock()
	if sums == nil {
		c, err := p.readManifest(ctx)
		if err != nil {
			return nil, err
		}
		sums = c.Sums
	}
	want, ok := sums[shardName(vertex, index)]
	if !ok {
		return nil, fmt.Errorf("the savepoint has no shard %d of vertex %q", index, vertex)
	}
	name := objectOf(shardName(vertex, index), want)
	// Zstd adds only a few bytes to each block that it cannot compress.
	object, err := p.read(ctx, name, 2*min(want.Size, math.MaxInt64/4)+1024)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", ErrDamaged, name)
	} else if err != nil {
		return nil, err
	}
	if data, err = expand(object, want.Size); err != nil || sumOf(data) != want {
		return nil, fmt.Errorf("%w: %s is cut short or altered", ErrDamaged, name)
	}
	return data, nil
}

// expand stops just past size, so that a damaged object cannot fill the memory.
func expand(object []byte, size int64) ([]byte, error) {
	decoder, err := zstd.NewReader(bytes.NewReader(object), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return io.ReadAll(io.LimitReader(decoder, size+1))
}
