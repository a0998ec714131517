package state

// Peek is Get that also reports whether the value may be overwritten in place, which saves a second lookup.
func (t *Table) Peek(hash uint64, key []byte) (value []byte, writable bool) {
	_, at, value := t.find(hash, key)
	return value, at != absent && int(at) >= t.cut
}
