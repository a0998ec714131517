package multilang

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// terminator follows each message. JSON cannot hold it.
const terminator = "\nend\n"

// message is what a subprocess has sent. Each field is JSON that borrows from text, or nil.
type message struct {
	text                                                       []byte
	command, id, anchors, stream, task, values, state, needIDs []byte
	pid, extension, msg, level                                 []byte
}

func (m *message) parse(text []byte) error {
	if *m = (message{text: text}); !json.Valid(text) || text[0] != '{' {
		return fmt.Errorf("it wrote %.200q, which is not a JSON object; stdout is for the protocol alone, "+
			"and JSON has no NaN or Infinity", text)
	}
	// A line end can only be white space, and a value that kept it would break a line of output in two.
	if bytes.IndexByte(text, '\n') >= 0 || bytes.IndexByte(text, '\r') >= 0 {
		for i, c := range text {
			if c == '\n' || c == '\r' {
				text[i] = ' '
			}
		}
	}
	members := format.MembersOf(text)
	for members.Next() {
		raw := members.Raw
		if raw[0] == 'n' && string(members.Name) != "state" {
			continue
		}
		switch string(members.Name) {
		case "command":
			m.command = raw
		case "id":
			m.id = raw
		case "anchors":
			m.anchors = raw
		case "stream":
			m.stream = raw
		case "task":
			m.task = raw
		case "tuple":
			m.values = raw
		case "state":
			m.state = raw
		case "need_task_ids":
			m.needIDs = raw
		case "pid":
			m.pid = raw
		case "thalweg":
			m.extension = raw
		case "msg":
			m.msg = raw
		case "level":
			m.level = raw
		}
	}
	return nil
}

func (m *message) stateVersion() string { return string(format.Member(m.extension, "state")) }

// wantsTaskIDs reports whether an emit waits for an answer: by default it does, unless it is direct.
func (m *message) wantsTaskIDs() bool { return m.task == nil && string(m.needIDs) != "false" }

func textOf(raw []byte) string {
	return string(tuple.AppendText(nil, format.ValueOf(raw, new([]byte))))
}

// outputs lays the streams of a program out as one set of fields.
type outputs struct {
	fields []string
	// streams starts with the default one.
	streams []stream
}

type stream struct {
	name string
	// columns holds the place of each value among the fields.
	columns []int
}

func (p *Program) outputs() (o outputs) {
	add := func(name string, fields []string) {
		s := stream{name: name}
		for _, field := range fields {
			if !slices.Contains(o.fields, field) {
				o.fields = append(o.fields, field)
			}
			s.columns = append(s.columns, slices.Index(o.fields, field))
		}
		o.streams = append(o.streams, s)
	}
	add(defaultStream, p.Outputs)
	for _, s := range p.Streams {
		add(s.Key, s.Value)
	}
	if len(o.streams) > 1 {
		o.fields = append(o.fields, streamField)
	}
	return o
}

// streamOf returns the stream of an emit, if it has the values that the job says.
func (o *outputs) streamOf(m *message, scratch *[]byte) (*stream, error) {
	at := 0
	if m.stream != nil {
		name := format.ValueOf(m.stream, scratch).Bytes
		if at = slices.IndexFunc(o.streams, func(s stream) bool { return s.name == string(name) }); at < 0 {
			return nil, fmt.Errorf("it emitted on the stream %.80s; name that and its fields under streams", m.stream)
		}
	}
	count := 0
	if !format.Elements(format.ValueOf(m.values, scratch), scratch, func(tuple.Value) { count++ }) {
		return nil, fmt.Errorf("it emitted %.80q, which is not a list", m.values)
	}
	if s := &o.streams[at]; count != len(s.columns) {
		return nil, fmt.Errorf("it emitted %d values, and the job's outputs name %d for the stream %s", count, len(s.columns), s.name)
	}
	return &o.streams[at], nil
}
