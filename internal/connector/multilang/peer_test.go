package multilang

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets the test binary be the subprocess.
func TestMain(m *testing.M) {
	role := os.Getenv("ROLE")
	if role == "" {
		slog.SetDefault(slog.New(slog.DiscardHandler))
		m.Run()
		return
	}
	if role == "sleeper" {
		time.Sleep(time.Minute)
		return
	}
	p := &peer{lines: bufio.NewScanner(os.Stdin)}
	p.lines.Buffer(nil, 1<<24)
	p.greeting = p.read()
	if role == "spout" || role == "resuming" {
		p.spout(role == "resuming")
	}
	p.bolt(role)
}

type incoming struct {
	ID            json.RawMessage
	Command       string
	Stream        string
	Tuple         []any
	State         *int
	Conf, Context map[string]any
	isList        bool
}

type object = map[string]any

type peer struct {
	lines    *bufio.Scanner
	greeting incoming
	early    []incoming
	// kept is the tuple that a belated bolt has not answered yet.
	kept json.RawMessage
}

func (p *peer) read() (m incoming) {
	if !p.lines.Scan() {
		os.Exit(2)
	}
	if m.isList = p.lines.Bytes()[0] == '['; !m.isList {
		if err := json.Unmarshal(p.lines.Bytes(), &m); err != nil {
			panic(err)
		}
	}
	p.lines.Scan()
	return m
}

func (p *peer) send(m object) {
	text, _ := json.Marshal(m)
	if os.Getenv("ROLE") == "indenting" {
		text, _ = json.MarshalIndent(m, "\r", " ")
	}
	os.Stdout.Write(append(text, terminator...))
}

func (p *peer) emit(anchors []json.RawMessage, values ...any) {
	p.send(object{"command": "emit", "anchors": anchors, "tuple": values, "need_task_ids": false})
}

func record(text any) {
	if file, err := os.OpenFile(os.Getenv("RECORD"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(file, text)
		file.Close()
	}
}

// bolt emits each tuple's first value. The value 13 is what its role has trouble with.
func (p *peer) bolt(role string) {
	if role == "stateful" {
		p.send(object{"pid": os.Getpid(), "thalweg": object{"state": 1}})
	} else {
		p.send(object{"pid": os.Getpid()})
	}
	if role == "stillborn" {
		panic("no database")
	}
	var held []incoming
	for ticks := 0; ; {
		var m incoming
		if len(p.early) > 0 {
			m, p.early = p.early[0], p.early[1:]
		} else {
			m = p.read()
		}
		switch {
		case m.Stream == "__heartbeat":
			p.send(object{"command": "sync"})
		case m.Stream == "__tick" && role == "ticking":
			p.emit(nil, len(held))
		case m.Stream == "__tick":
			if ticks++; ticks%3 == 0 && role == "batching" {
				p.batch(held)
				held = nil
			}
		case role == "batching" || role == "ackless":
			held = append(held, m)
		case role == "ticking":
			held = append(held, m)
			p.send(object{"command": "ack", "id": m.ID})
		default:
			p.process(role, m)
		}
	}
}

func (p *peer) batch(held []incoming) {
	var ids []json.RawMessage
	sum := 0.0
	for _, m := range held {
		if ids, sum = append(ids, m.ID), sum+m.Tuple[0].(float64); m.Tuple[0] == 13.0 {
			os.Exit(1)
		}
	}
	p.emit(ids, sum)
	for i, id := range ids {
		p.send(object{"command": "ack", "id": id})
		if text, _ := os.ReadFile(os.Getenv("RECORD")); i == 1 && len(text) == 0 && os.Getenv("DIES_AMONG_ACKS") != "" {
			record("died")
			os.Exit(1)
		}
	}
}

func (p *peer) process(role string, m incoming) {
	value, anchors, ack := m.Tuple[0], []json.RawMessage{m.ID}, object{"command": "ack", "id": m.ID}
	switch role {
	case "stateful":
		if m.State == nil {
			m.State = new(int)
		}
		value, ack["state"] = *m.State+1, *m.State+1
	case "asking":
		p.send(object{"command": "emit", "anchors": anchors, "tuple": []any{value}})
		for next := p.read(); !next.isList; next = p.read() {
			p.early = append(p.early, next)
		}
		p.send(ack)
		return
	case "trailing":
		p.send(ack)
		time.Sleep(20 * time.Millisecond)
		p.emit(nil, value)
		return
	case "belated":
		if value == 13.0 && p.kept == nil {
			p.kept = m.ID
			return
		} else if value == 13.0 {
			p.emit([]json.RawMessage{p.kept}, value)
			p.send(object{"command": "ack", "id": p.kept})
		}
	case "indenting":
		value = object{"list": []int{1, 2}}
	case "spinning":
		for cpuOf(syscall.RUSAGE_SELF) < spin {
		}
	case "slow":
		time.Sleep(20 * time.Millisecond)
	case "noisy":
		os.Stderr.WriteString(strings.Repeat("x", 1<<20))
	case "telling":
		script, _ := os.ReadFile("lib/script")
		value = fmt.Sprint(os.Environ(), string(script), p.greeting.Context["source->stream->fields"], m.Tuple)
	case "parent":
		child := exec.Command(os.Args[0])
		child.Env = []string{"ROLE=sleeper"}
		child.ExtraFiles = []*os.File{must(os.OpenFile(os.Getenv("PIPE"), os.O_WRONLY, 0))}
		must(0, child.Start())
	}
	loose := os.Getenv("LOOSE")
	if loose != "" {
		anchors = nil
	}
	from, _ := strconv.ParseFloat(os.Getenv("FROM"), 64)
	if n, isNumber := value.(float64); isNumber && n < from {
		loose = "never"
	} else if loose != "after" {
		p.emit(anchors, value)
	}
	if m.Tuple[0] == 13.0 {
		record("tried")
		p.stumble(role, m)
		if role == "failing" || role == "forgetful" {
			return
		}
	}
	if p.send(ack); loose == "after" {
		p.emit(nil, value)
	}
}

const (
	spin       = 100 * time.Millisecond
	floodEmits = 2000
)

func (p *peer) stumble(role string, m incoming) {
	switch role {
	case "exiting":
		os.Stderr.WriteString("unlucky\n")
		os.Exit(1)
	case "failing":
		p.send(object{"command": "fail", "id": m.ID})
	case "raising", "unfailing":
		p.send(object{"command": "error", "msg": "unlucky"})
		p.send(object{"command": "sync"})
		if role == "raising" {
			p.send(object{"command": "fail", "id": m.ID})
		}
		time.Sleep(10 * time.Millisecond)
		os.Exit(1)
	case "hanging":
		time.Sleep(time.Minute)
	case "garbling":
		fmt.Println("debug output")
	case "flooding":
		anchors := []json.RawMessage{m.ID}
		if os.Getenv("LOOSE") != "" {
			anchors = nil
		}
		for range floodEmits {
			p.emit(anchors, 1)
		}
	case "miscounting":
		p.emit([]json.RawMessage{m.ID}, 1, 2)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// spout reads a queue that is two files: how many numbers it holds, and which have been acked.
// One that resumes goes by its state, and not by its acks.
func (p *peer) spout(resumes bool) {
	p.send(object{"pid": os.Getpid(), "thalweg": object{"state": 1}})
	next, acked := 0, map[string]bool{}
	if p.greeting.State != nil {
		next = *p.greeting.State
	}
	if text, _ := os.ReadFile(os.Getenv("RECORD")); !resumes {
		for id := range strings.FieldsSeq(string(text)) {
			acked[id] = true
		}
	}
	for {
		switch m := p.read(); m.Command {
		case "ack":
			record(string(m.ID))
		case "next":
			if os.Getenv("LAST_WORDS") != "" {
				p.emit(nil, "many")
				p.emit(nil, 1)
				os.Exit(0)
			}
			for os.Getenv("FLOOD") != "" {
				p.emit(nil, "one too many", strings.Repeat("x", 1<<20))
			}
			// Ids of both kinds must come back as they were.
			id := func() string { return fmt.Sprintf([]string{`%d`, `"%d"`}[next%2], next) }
			for acked[id()] {
				next++
			}
			text, _ := os.ReadFile(os.Getenv("COUNT"))
			if count, _ := strconv.Atoi(string(text)); next < count {
				p.send(object{"command": "emit", "id": json.RawMessage(id()), "tuple": []int{next}, "need_task_ids": false})
				next++
			}
		}
		p.send(object{"command": "sync", "state": next})
	}
}
