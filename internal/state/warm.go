package state

import "runtime"

// Warmer brings keys' entries into the processor's cache ahead of their use. Lookups one after another each wait
// for memory twice; in these short loops many wait at once. It changes no table.
type Warmer struct {
	probes []probe
}

type probe struct {
	table *Table
	hash  uint64
	guess uint32
}

// Add notes a key that is about to be used. The table may be nil.
func (w *Warmer) Add(table *Table, hash uint64) {
	if table != nil {
		w.probes = append(w.probes, probe{table: table, hash: hash})
	}
}

// Warm fetches the keys that were added, and forgets them.
func (w *Warmer) Warm() {
	probes := w.probes
	for i := range probes {
		probes[i].guess = probes[i].table.Guess(probes[i].hash)
	}
	var touched byte
	for i := range probes {
		touched += probes[i].table.Touch(probes[i].guess, 0)
	}
	runtime.KeepAlive(touched)
	clear(probes)
	w.probes = probes[:0]
}
