package multilang

import (
	"encoding/json"
	"slices"
	"testing"
)

// However the pipe cuts a subprocess's output, each message is JSON, and so is each part of it.
func FuzzMessages(f *testing.F) {
	f.Add([]byte(`{"command":"emit","anchors":["1"],"tuple":[1,"a\n"],"stream":"default"}`+terminator+`{"pid":1}`+terminator), uint8(7))
	f.Add([]byte("\n{\"command\": \"ack\",\n\"id\":null, \"thalweg\":{\"state\":1}}"+terminator+terminator), uint8(0))
	declared := (&Program{Outputs: []string{"a", "b"}}).outputs()
	f.Fuzz(func(t *testing.T, output []byte, cut uint8) {
		in := newInbox(func() {})
		for piece := range slices.Chunk(output, int(cut)+1) {
			in.arrived = append(in.arrived, piece...)
			in.take()
			var m message
			found, err := in.next(&m)
			for ; found; found, err = in.next(&m) {
				for _, part := range [][]byte{m.command, m.id, m.anchors, m.stream, m.values, m.state, m.pid, m.msg} {
					if textOf(part); part != nil && !json.Valid(part) {
						t.Fatalf("%q has the part %q", m.text, part)
					}
				}
				m.stateVersion()
				_, _ = declared.streamOf(&m, new([]byte))
			}
			if err != nil {
				return
			}
		}
	})
}
