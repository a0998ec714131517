package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
)

// roles are programs that rows need as processes of their own. The harness runs itself with a role and one argument.
var roles = map[string]func(argument string) error{"as-loop": plainWordCount, "as-multilang": multilang}

// plainWordCount is the loop that a Go programmer would write: one goroutine, and no allocation for a known word.
func plainWordCount(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	counts := map[string]*int64{}
	var word []byte
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 1<<16), 16<<20)
	endWord := func() {
		n := counts[string(word)]
		if n == nil {
			n = new(int64)
			counts[string(word)] = n
		}
		*n++
		word = word[:0]
	}
	for lines.Scan() {
		for _, c := range lines.Bytes() {
			if c |= 'a' - 'A'; 'a' <= c && c <= 'z' {
				word = append(word, c)
			} else if len(word) > 0 {
				endWord()
			}
		}
		if len(word) > 0 {
			endWord()
		}
	}
	out := bufio.NewWriter(os.Stdout)
	for word, n := range counts {
		fmt.Fprintf(out, `{"word":%q,"n":%d}`+"\n", word, *n)
	}
	return errors.Join(lines.Err(), out.Flush())
}

// multilang is a bolt that echoes its tuples and, when it is asked as a spout, emits so many numbers.
func multilang(count string) error {
	left, err := strconv.ParseInt(count, 10, 64)
	if err != nil {
		return err
	}
	in, out := bufio.NewReaderSize(os.Stdin, 1<<16), bufio.NewWriterSize(os.Stdout, 1<<16)
	send := func(format string, args ...any) { fmt.Fprintf(out, format+"\nend\n", args...) }
	for greeted := false; ; greeted = true {
		line, err := in.ReadBytes('\n')
		if err == nil {
			_, err = in.Discard(len("end\n"))
		}
		if err != nil {
			return nil // the task has ended
		}
		var m struct {
			Command, Stream string
			ID, Tuple       json.RawMessage
		}
		if err := json.Unmarshal(line, &m); err != nil {
			return err
		}
		switch {
		case !greeted:
			send(`{"pid":%d}`, os.Getpid())
		case m.Command == "next" && left == 0:
			return out.Flush()
		case m.Command == "next":
			for end := max(0, left-1000); left > end; left-- {
				send(`{"command":"emit","tuple":[%d],"need_task_ids":false}`, left)
			}
			fallthrough
		case m.Command != "" || m.Stream == "__heartbeat":
			send(`{"command":"sync"}`)
		case m.Stream != "__tick":
			send(`{"command":"emit","tuple":%s,"anchors":[%s],"need_task_ids":false}`, m.Tuple, m.ID)
			send(`{"command":"ack","id":%s}`, m.ID)
		}
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
}
