package state

import "encoding/binary"

// NoGuess stands for a guess that a write has made worthless.
const NoGuess = absent

// Peek is Get that also reports whether the value may be overwritten in place, which saves a second lookup.
// It is made quick by a guess since which the table has had no write, and compares a short key as Confirm does.
func (t *Table) Peek(guess uint32, hash uint64, key []byte) (value []byte, writable bool) {
	at, le := int(guess), binary.LittleEndian
	if guess != NoGuess && len(key) <= 16 && cap(key) >= 16 && at+2+16 <= cap(t.log) {
		entry, wanted, mask := t.log[at:at+2+16], key[:16], &keyMasks[len(key)]
		differs := (le.Uint64(entry[2:])^le.Uint64(wanted))&mask[0] | (le.Uint64(entry[10:])^le.Uint64(wanted[8:]))&mask[1]
		if differs == 0 && int(entry[0]) == len(key) && entry[1] < 0x80 {
			from := at + 2 + len(key)
			return t.log[from : from+int(entry[1])-1], at >= t.cut
		}
	}
	_, found, value := t.find(hash, key)
	return value, found != absent && int(found) >= t.cut
}
