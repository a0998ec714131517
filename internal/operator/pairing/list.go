package pairing

import (
	"encoding/binary"

	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// The rows of one key, side and period are a list of pages. The head, under the key itself, takes new rows; when it
// is full it is sealed, under the key and a number in another table. So most keys cost one lookup however many rows
// they have, and a write to a hot key adds no more than a page to the epoch's delta.
//
// A page is its length in use, the count of sealed pages, and rows.
// A row is whether it has had a partner, its time, the length of its columns, and those.
const (
	pageHeader = 8
	pageBytes  = 1024
	rowHeader  = 13
)

var le = binary.LittleEndian

func pageEnd(page []byte) int        { return int(le.Uint32(page)) }
func sealedPages(head []byte) uint32 { return le.Uint32(head[4:]) }

// readRow returns the row that starts at a place in a page, and the place of the next.
func readRow(page []byte, at int) (moment int64, columns []byte, next int) {
	next = at + rowHeader + int(le.Uint32(page[at+9:]))
	return int64(le.Uint64(page[at+1:])), page[at+rowHeader : next], next
}

func (s *Side) appendRow(dst []byte, b *tuple.Batch, row int, moment int64, paired bool) []byte {
	dst = append(dst, byte(tuple.OfBool(paired).Word))
	dst = s.appendCarried(le.AppendUint32(le.AppendUint64(dst, uint64(moment)), 0), b, row)
	le.PutUint32(dst[9:], uint32(len(dst)-rowHeader))
	return dst
}

func headsOf(side int, period int64) state.TableID {
	return state.TableID{Part: partHeads + uint16(side), Time: period}
}

func sealedOf(side int, period int64) state.TableID {
	return state.TableID{Part: partSealed + uint16(side), Time: period}
}

// lists reads and writes lists of pages.
type lists struct{ pageKey []byte }

func (l *lists) keyOf(key []byte, page uint32) (uint64, []byte) {
	l.pageKey = le.AppendUint32(append(l.pageKey[:0], key...), page)
	return tuple.Hash(l.pageKey), l.pageKey
}

func (l *lists) add(shard *state.Shard, side int, heads *state.Table, hash uint64, key, row []byte) {
	head, created := heads.Update(hash, key, pageHeader+len(row))
	end := pageEnd(head)
	switch {
	case created:
		end = pageHeader
	case end+len(row) <= len(head):
	case end+len(row) <= pageBytes:
		head, _ = heads.Update(hash, key, min(2*(end+len(row)), pageBytes))
	default:
		sealedHash, sealedKey := l.keyOf(key, sealedPages(head))
		shard.Table(sealedOf(side, heads.ID.Time)).Put(sealedHash, sealedKey, head[:end])
		le.PutUint32(head[4:], sealedPages(head)+1)
		end = pageHeader
	}
	le.PutUint32(head, uint32(end+copy(head[end:], row)))
}
