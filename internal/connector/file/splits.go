package file

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

const (
	defaultBlockSize = 8 << 20
	// maxWindow is the memory that a .zst file may ask for. The zstd program has the same limit.
	maxWindow = 128 << 20
)

// splitting deals finite files to shards. A split is the records that start in one block of a plain file,
// or the whole of any other, so it does not depend on when a file's size was read.
type splitting struct {
	pattern        string
	layout         *format.Layout
	ordered, whole bool
	blockSize      int64
	// indexes holds a *blockIndex for each fileVersion, for all the tasks of one process.
	indexes sync.Map
}

type fileVersion struct {
	path           string
	size, modified int64
}

func (s *splitting) block() int64 { return cmp.Or(s.blockSize, defaultBlockSize) }

func (s *splitting) shardOf(path string, block int64) int {
	if s.ordered {
		return 0
	}
	return int((tuple.Hash([]byte(path))>>1 + uint64(block)) % connector.SourceShards)
}

func (s *splitting) divisible(path string, f *os.File) bool {
	return !s.whole && !compressed(path) && !transcoded(s.layout, f)
}

func (s *splitting) indexOf(path string, info fs.FileInfo) *blockIndex {
	index, _ := s.indexes.LoadOrStore(fileVersion{path, info.Size(), info.ModTime().UnixNano()}, &blockIndex{})
	return index.(*blockIndex)
}

// blockIndex knows where each block's first record starts. Only a scan from the file's start can tell its line,
// and whether a line end is inside quotes; the scan is far quicker than decoding, and done once for a process.
type blockIndex struct {
	mutex  sync.Mutex
	starts []format.Position
}

// start finds a block's first record with a reader that has just begun the file, or is anywhere past that.
func (x *blockIndex) start(block, size int64, f *os.File, r *format.Reader) (format.Position, error) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	for known := int64(len(x.starts)); known <= block; known++ {
		if last := x.starts[known-1]; r.Position != last {
			r.Move(from(f, last.Offset), last)
		}
		if err := r.Skip(known * size); err != nil {
			return format.Position{}, err
		}
		x.starts = append(x.starts, r.Position)
	}
	return x.starts[block], nil
}

// learn takes a block's start from a task that has read up to it.
func (x *blockIndex) learn(block int64, start format.Position) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if int64(len(x.starts)) == block {
		x.starts = append(x.starts, start)
	}
}

// text is the content of a file, decompressed and in UTF-8. Release frees what decompresses it.
func text(path string, f *os.File, layout *format.Layout) (in io.Reader, release func(), err error) {
	in, release = from(f, 0), func() {}
	switch filepath.Ext(path) {
	case ".gz":
		if in, err = gzip.NewReader(bufio.NewReaderSize(in, 64<<10)); err != nil {
			return nil, nil, err
		}
	case ".zst":
		decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, nil, err
		}
		in, release = decoder, decoder.Close
	}
	buffered := bufio.NewReader(in)
	if first, err := buffered.Peek(1); err == nil && layout.Transcoded(first[0]) {
		return layout.Transcode(buffered), release, nil
	} else if err != nil && err != io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		if release(); errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			err = fmt.Errorf("it needs a window of more than %d MiB; compress it without --long", maxWindow>>20)
		}
		return nil, nil, err
	}
	return buffered, release, nil
}
