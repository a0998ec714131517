package savepoint

import (
	"bytes"
	"context"
	"encoding/binary"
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

// A shard's object starts with its sum, in a frame that zstd skips, so that Finish need not read the rest.
const (
	shardSuffix  = ".zst"
	sumFrame     = "\x50\x2a\x4d\x18\x10\x00\x00\x00"
	headSize     = len(sumFrame) + 16
	headsAtATime = 8
)

// sum describes a shard's base before compression.
type sum struct {
	Size     int64  `json:"size"`
	Checksum uint64 `json:"checksum,string"`
}

func sumOf(data []byte) sum { return sum{int64(len(data)), xxh3.Hash(data)} }

func (s sum) head() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64([]byte(sumFrame), uint64(s.Size)), s.Checksum)
}

func parseHead(head []byte) (sum, bool) {
	fields, ok := bytes.CutPrefix(head, []byte(sumFrame))
	if !ok || len(head) != headSize {
		return sum{}, false
	}
	return sum{int64(binary.LittleEndian.Uint64(fields)), binary.LittleEndian.Uint64(fields[8:])}, true
}

// One shard is compressed at a time, which leaves the other cores to the jobs.
var compressor = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
})

func shardName(vertex string, index int) string {
	return fmt.Sprintf("%s.%d%s", url.QueryEscape(vertex), index, shardSuffix)
}

// WriteShard stores a shard's base, in place of any that an unfinished savepoint left.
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
	if err := p.objects.put(ctx, p.key(name), encoder.EncodeAll(data, s.head()), true); err != nil {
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

func (p *Place) collectSums(ctx context.Context, vertices []Vertex) (map[string]sum, error) {
	sums := map[string]sum{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(headsAtATime)
	for _, v := range vertices {
		for index := range v.Shards {
			name := shardName(v.Name, index)
			group.Go(func() error {
				s, err := p.storedSum(ctx, name)
				p.mu.Lock()
				defer p.mu.Unlock()
				if ours, wrote := p.written[name]; err == nil && wrote && ours != s {
					return fmt.Errorf("another savepoint has replaced %s; give each a place of its own", name)
				}
				sums[name] = s
				return err
			})
		}
	}
	return sums, group.Wait()
}

func (p *Place) storedSum(ctx context.Context, name string) (sum, error) {
	head, err := p.read(ctx, name, int64(headSize))
	if errors.Is(err, fs.ErrNotExist) {
		return sum{}, fmt.Errorf("%s is missing; every node that writes a shard must see the same place", name)
	}
	s, ok := parseHead(head)
	if err == nil && !ok {
		err = fmt.Errorf("%w: %s is not a shard", ErrDamaged, name)
	}
	return s, err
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
	name := shardName(vertex, index)
	want, ok := sums[name]
	if !ok {
		return nil, fmt.Errorf("the savepoint has no shard %d of vertex %q", index, vertex)
	}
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
