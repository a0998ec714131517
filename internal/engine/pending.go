package engine

import (
	"fmt"

	"github.com/klauspost/compress/s2"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Output that waits for its commit is in the sink's shard, so it is copied, moved and recovered like any state:
// a table of this part for each piece, with the piece's offset as its Time.
const pendingPart = 1

const pieceBytes = 1 << 20

// pieceKey is a piece's only key, and the version of its value: one S2 block. Each byte is cut, sent, synced twice
// and folded, which costs more than compressing it.
var pieceKey = []byte{1}

// gapKey is the only key of a piece that stands for output which the destination has already.
var gapKey = []byte{0}

// pending is a sink's output that is yet to be published. Its offsets count bytes as the destination will get them.
type pending struct {
	shard   *state.Shard
	end     int64
	scratch []byte
}

// start is the offset of the first output that is still kept.
func (p *pending) start() int64 {
	if pieces := p.shard.Tables(pendingPart); len(pieces) > 0 {
		return pieces[0].ID.Time
	}
	return p.end
}

func (p *pending) add(output []byte) {
	p.scratch = s2.EncodeSnappy(p.scratch[:cap(p.scratch)], output)
	p.shard.Table(state.TableID{Part: pendingPart, Time: p.end}).Put(tuple.Hash(pieceKey), pieceKey, p.scratch)
	p.end += int64(len(output))
}

func (p *pending) skipTo(end int64) {
	p.shard.Table(state.TableID{Part: pendingPart, Time: p.end}).Put(tuple.Hash(gapKey), gapKey, gapKey)
	p.end = end
}

// before passes on each piece that starts before an offset, in memory that the next reuses, and returns their tables.
func (p *pending) before(end int64, take func(offset int64, output []byte) error) (taken []state.TableID, err error) {
	pieces := p.shard.Tables(pendingPart)
	for i := 0; i < len(pieces) && pieces[i].ID.Time < end; i++ {
		id, next := pieces[i].ID, p.end
		if i+1 < len(pieces) {
			next = pieces[i+1].ID.Time
		}
		if pieces[i].Get(tuple.Hash(gapKey), gapKey) != nil {
			taken = append(taken, id)
			continue
		}
		block := pieces[i].Get(tuple.Hash(pieceKey), pieceKey)
		// The offsets say how long a piece is, so a block cannot ask for more memory than that.
		size, err := s2.DecodedLen(block)
		sound := err == nil && int64(size) == next-id.Time
		if sound {
			p.scratch, err = s2.Decode(p.scratch[:cap(p.scratch)], block)
		}
		if !sound || err != nil {
			return nil, fmt.Errorf("its output at byte %d is damaged, or a newer release stored it", id.Time)
		}
		if err := take(id.Time, p.scratch); err != nil {
			return nil, err
		}
		taken = append(taken, id)
	}
	return taken, nil
}
