package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"sync/atomic"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/state"
)

// A segment is a file of records and nothing else. Its name holds its number, a salt and the format's version;
// a header was rejected because one flipped byte in it would cost the whole file.
//
// A record is a marker; varints for the shard, the point, the parent (XORed with the point) and the data's length;
// the data's checksum; a checksum of all that; and the data. After a damaged head, a reader looks for the next marker
// that starts a sound one. The head's checksum starts from the salt, so users' data cannot pass for a record.
const (
	formatVersion = 1
	nameFormat    = "%d-%x.v%d"
	partialSuffix = ".partial"

	marker     = 0xD7
	headFields = 7
	maxHead    = 1 + headFields*binary.MaxVarintLen64 + 2*crc32.Size
	scanBuffer = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type segment struct {
	number uint64
	salt   uint32
	file   file
	size   int64
	// pins counts the store and each reader, so that a fold can delete the file while it is being read.
	pins atomic.Int32
}

// record says where a chunk is. Only held ever changes.
type record struct {
	shard         cluster.ShardID
	point, parent cluster.Point
	segment       *segment
	offset, size  int64
	checksum      uint32
	held          bool
}

func (r *record) isBase() bool { return r.parent == cluster.Point{} }

func createSegment(d disk, number uint64, suffix string) (*segment, error) {
	seg := &segment{number: number, salt: rand.Uint32()}
	seg.pin()
	var err error
	seg.file, err = d.Create(seg.name() + suffix)
	return seg, err
}

func (seg *segment) name() string {
	return fmt.Sprintf(nameFormat, seg.number, seg.salt, formatVersion)
}

// parseName returns nil for a file that is not a segment.
func parseName(name string) (*segment, error) {
	seg, version := new(segment), 0
	_, err := fmt.Sscanf(name, nameFormat, &seg.number, &seg.salt, &version)
	if err == nil && version > formatVersion {
		return nil, fmt.Errorf("%w: %s has format %d, and this release reads format %d; run a newer release",
			ErrNewerFormat, name, version, formatVersion)
	}
	if seg.name() != name {
		return nil, nil
	}
	return seg, nil
}

func (seg *segment) pin() { seg.pins.Add(1) }

func (seg *segment) unpin() {
	if seg.pins.Add(-1) == 0 {
		seg.file.Close()
	}
}

// backlog is what will be written at a segment's end. Small chunks are gathered, so that one write takes many.
// Large ones are written from where they are.
type backlog struct {
	parts [][]byte
	// The gathered bytes before closed are among the parts.
	gathered []byte
	closed   int
	size     int64
}

// largeChunk is the size from which a write of its own costs less than a copy.
const largeChunk = 256 << 10

// take empties the backlog, and returns its bytes in order. They are good until its next use.
func (b *backlog) take() [][]byte {
	parts, gathered := append(b.parts, b.gathered[b.closed:]), b.gathered[:0]
	if *b = (backlog{}); cap(gathered) <= maxIdleBuffer {
		b.gathered = gathered
	}
	return parts
}

// encode adds a chunk to the segment's backlog.
func (seg *segment) encode(b *backlog, c state.Chunk) *record {
	buf := b.gathered
	start, checksum := len(buf), crc32.Checksum(c.Data, castagnoli)
	buf = append(buf, marker)
	for _, field := range [headFields]uint64{
		uint64(c.Shard.State), uint64(c.Shard.Index), uint64(c.Point.Attempt), c.Point.Epoch,
		uint64(c.Parent.Attempt ^ c.Point.Attempt), c.Parent.Epoch ^ c.Point.Epoch, uint64(len(c.Data)),
	} {
		buf = binary.AppendUvarint(buf, field)
	}
	buf = binary.LittleEndian.AppendUint32(buf, checksum)
	buf = binary.LittleEndian.AppendUint32(buf, crc32.Update(seg.salt, castagnoli, buf[start:]))
	b.size += int64(len(buf) - start + len(c.Data))
	if len(c.Data) < largeChunk {
		b.gathered = append(buf, c.Data...)
	} else {
		b.parts, b.gathered, b.closed = append(b.parts, buf[b.closed:], c.Data), buf, len(buf)
	}
	return &record{
		shard: c.Shard, point: c.Point, parent: c.Parent,
		segment: seg, offset: seg.size + b.size - int64(len(c.Data)), size: int64(len(c.Data)), checksum: checksum,
	}
}

// decodeHead returns nil unless head, found at an offset, starts with a sound one.
func (seg *segment) decodeHead(head []byte, offset int64) *record {
	var fields [headFields]uint64
	at := 1
	for i := range fields {
		value, n := binary.Uvarint(head[at:])
		if n <= 0 {
			return nil
		}
		fields[i], at = value, at+n
	}
	signed := at + crc32.Size
	if len(head) < signed+crc32.Size ||
		binary.LittleEndian.Uint32(head[signed:]) != crc32.Update(seg.salt, castagnoli, head[:signed]) {
		return nil
	}
	return &record{
		shard:   cluster.ShardID{State: cluster.StateID(fields[0]), Index: uint16(fields[1])},
		point:   cluster.Point{Attempt: uint32(fields[2]), Epoch: fields[3]},
		parent:  cluster.Point{Attempt: uint32(fields[4] ^ fields[2]), Epoch: fields[5] ^ fields[3]},
		segment: seg, offset: offset + int64(signed+crc32.Size), size: int64(fields[6]),
		checksum: binary.LittleEndian.Uint32(head[at:]),
	}
}

// scan reports each sound record, and each stretch that holds none.
func (seg *segment) scan(sound func(*record), damaged func(error)) error {
	in := bufio.NewReaderSize(io.NewSectionReader(seg.file, 0, seg.size), scanBuffer)
	var at, soundUpTo int64
	for at < seg.size {
		head, err := in.Peek(int(min(maxHead, seg.size-at)))
		if err != nil {
			return err
		}
		r := seg.decodeHead(head, at)
		if r == nil || uint64(r.size) > uint64(seg.size-r.offset) {
			skipped, _, _ := bytes.Cut(head[1:], []byte{marker})
			n, _ := in.Discard(1 + len(skipped))
			at += int64(n)
			continue
		}
		_, _ = in.Discard(int(r.offset - at))
		checksum, err := checksumNext(in, r.size)
		if err != nil {
			return err
		}
		if checksum == r.checksum {
			if soundUpTo < at {
				damaged(seg.damagedAt(soundUpTo))
			}
			sound(r)
			soundUpTo = r.offset + r.size
		}
		at = r.offset + r.size
	}
	if soundUpTo < seg.size {
		damaged(seg.damagedAt(soundUpTo))
	}
	return nil
}

func checksumNext(in *bufio.Reader, size int64) (checksum uint32, err error) {
	for size > 0 {
		piece, err := in.Peek(int(min(size, int64(max(in.Buffered(), 1)))))
		if err != nil {
			return 0, err
		}
		checksum = crc32.Update(checksum, castagnoli, piece)
		n, _ := in.Discard(len(piece))
		size -= int64(n)
	}
	return checksum, nil
}

func (seg *segment) damagedAt(offset int64) error {
	return fmt.Errorf("%w: %s is cut short or altered after byte %d", ErrDamaged, seg.name(), offset)
}

// read returns the chunk in the memory of spare, if that will do. Every failure is ErrDamaged.
func (r *record) read(spare []byte) (state.Chunk, error) {
	data := state.Reuse(spare, int(r.size))[:r.size]
	if n, err := r.segment.file.ReadAt(data, r.offset); n < len(data) {
		return state.Chunk{}, fmt.Errorf("%w: %w", r.segment.damagedAt(r.offset), err)
	}
	if crc32.Checksum(data, castagnoli) != r.checksum {
		return state.Chunk{}, r.segment.damagedAt(r.offset)
	}
	return state.Chunk{Shard: r.shard, Point: r.point, Parent: r.parent, Data: data}, nil
}
