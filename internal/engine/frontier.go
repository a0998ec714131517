package engine

import "github.com/thalweg-io/thalweg/internal/tuple"

// frontier merges the watermarks of a task's inputs.
type frontier struct{ inputs []inputTime }

type inputTime struct {
	watermark int64
	idle      bool
}

func (f *frontier) add() int {
	f.inputs = append(f.inputs, inputTime{watermark: tuple.StartOfTime})
	return len(f.inputs) - 1
}

func (f *frontier) advance(input int, watermark int64) {
	f.inputs[input].watermark = max(f.inputs[input].watermark, watermark)
}

func (f *frontier) setIdle(input int, idle bool) { f.inputs[input].idle = idle }

// merge returns the least watermark of the inputs that hold time back. If none does, the task is idle, and time
// stands where the furthest idle input left it, whichever order they fell silent in. Input ends only when all have.
func (f *frontier) merge() (watermark int64, idle bool) {
	least, furthest := tuple.EndOfTime, tuple.StartOfTime
	for _, in := range f.inputs {
		switch {
		case in.watermark == tuple.EndOfTime:
		case in.idle:
			idle, furthest = true, max(furthest, in.watermark)
		default:
			least = min(least, in.watermark)
		}
	}
	if idle && least == tuple.EndOfTime {
		return furthest, true
	}
	return least, false
}
