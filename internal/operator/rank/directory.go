package rank

import (
	"encoding/binary"

	"github.com/thalweg-io/thalweg/internal/state"
)

// directory finds things in memory by an encoded key whose hash is already known.
type directory[T any] struct {
	positions state.Table
	// items are in the order of their making, until one is removed and leaves a nil to be filled.
	items []*T
	free  []uint32
}

// find returns a key's item, and makes it if need be.
func (d *directory[T]) find(hash uint64, key []byte) (item *T, created bool) {
	position, created := d.positions.Update(hash, key, 4)
	if !created {
		return d.items[binary.LittleEndian.Uint32(position)], false
	}
	if len(d.free) == 0 {
		d.free, d.items = append(d.free, uint32(len(d.items))), append(d.items, nil)
	}
	at := d.free[len(d.free)-1]
	binary.LittleEndian.PutUint32(position, at)
	d.free, d.items[at] = d.free[:len(d.free)-1], new(T)
	return d.items[at], true
}

func (d *directory[T]) remove(hash uint64, key []byte) {
	if position := d.positions.Get(hash, key); position != nil {
		at := binary.LittleEndian.Uint32(position)
		d.free, d.items[at] = append(d.free, at), nil
		d.positions.Delete(hash, key)
	}
}
