package connector

import (
	"fmt"

	"github.com/thalweg-io/thalweg/internal/state"
)

// SealedNote is where the engine keeps the length of all the output that a sink has ever sealed.
const SealedNote = "\x00end"

const keyNote, writerNote, inheritedNote = "id", "writer", "inherited"

// Marker names the record in which a destination keeps how much of a sink's output it has, and who last added to that.
// A job that starts from a savepoint goes on with the saved job's record.
type Marker struct {
	// Key is the first ID that the sink had, and Writer is its present one.
	Key, Writer string

	vertex string
	// inherited is how much output came from a savepoint, and so is the same in every job that has it.
	inherited int64
}

// Marker returns a Single sink's marker, and notes it in the shard.
func (env SinkEnv) Marker() Marker {
	if env.Shard.Note(keyNote) == nil {
		env.Shard.SetNote(keyNote, []byte(env.ID))
	}
	if string(env.Shard.Note(writerNote)) != env.ID {
		env.Shard.SetNote(writerNote, []byte(env.ID))
		SaveNumber(env.Shard, inheritedNote, SavedNumber(env.Shard, SealedNote, 0))
	}
	return Marker{
		Key: string(env.Shard.Note(keyNote)), Writer: env.ID,
		vertex: env.Vertex, inherited: SavedNumber(env.Shard, inheritedNote, 0),
	}
}

// HasMarker reports whether a sink that is open keeps a marker. Its destination then skips the output that it has.
func HasMarker(shard *state.Shard) bool { return shard.Note(keyNote) != nil }

// Check takes what the record says, and pauses the job unless that lets output be published at an offset.
func (m Marker) Check(published int64, writer string, offset int64) error {
	switch {
	case published < offset:
		return Pause(fmt.Errorf("the destination has %d bytes of this sink's output, and %d were written; if it is "+
			"another one, or has lost commits or the marker, submit with --drop-state %s to go on", published, offset, m.vertex))
	case published > m.inherited && writer != m.Writer:
		return Pause(fmt.Errorf("another job, which shares a savepoint with this one, has written to the destination; "+
			"delete one of the two, or submit this one with --drop-state %s to have both write", m.vertex))
	}
	return nil
}
