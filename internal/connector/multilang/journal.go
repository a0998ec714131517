package multilang

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const (
	linesPerSecond = 100
	lineBytes      = 4 << 10
	lastWordsBytes = 500
)

// levels goes by Storm's numbers: trace, debug, info, warn and error.
var levels = map[string]slog.Level{"0": slog.LevelDebug, "1": slog.LevelDebug, "3": slog.LevelWarn, "4": slog.LevelError}

// journal puts what a subprocess says into the agent's log, at a bounded rate, and keeps the end of it for errors.
type journal struct {
	logger  *slog.Logger
	conceal func(string) string

	mu               sync.Mutex
	second           int64
	lines, skipped   int
	stderr, reported string
}

func newJournal(who identity) *journal {
	j := &journal{logger: slog.With("job", who.job, "vertex", who.vertex, "task", who.task), conceal: who.conceal}
	if j.conceal == nil {
		j.conceal = func(text string) string { return text }
	}
	return j
}

func (j *journal) write(level slog.Level, text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if now := time.Now().Unix(); now != j.second {
		if j.skipped > 0 {
			j.logger.Warn("a subprocess said more than is logged", "skipped", j.skipped)
		}
		j.second, j.lines, j.skipped = now, 0, 0
	}
	if j.lines++; j.lines > linesPerSecond {
		j.skipped++
		return
	}
	j.logger.Log(context.Background(), level, "a subprocess says", "text", text[:min(len(text), lineBytes)])
}

// follow reads stderr to its end.
func (j *journal) follow(stderr io.Reader) {
	lines := bufio.NewReaderSize(stderr, pipeBytes)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		text := j.conceal(string(line))
		j.write(slog.LevelInfo, text)
		j.mu.Lock()
		j.stderr = tail(j.stderr + "\n" + text)
		j.mu.Unlock()
	}
}

// note takes the messages that are neither a bolt's nor a spout's own, and ignores those of metrics.
func (j *journal) note(m *message) {
	switch string(m.command) {
	case `"log"`:
		j.write(levels[string(m.level)], j.conceal(textOf(m.msg)))
	case `"error"`:
		text := j.conceal(textOf(m.msg))
		j.write(slog.LevelError, text)
		j.mu.Lock()
		j.reported = tail(text)
		j.mu.Unlock()
	}
}

// tail keeps the last whole lines of a text, which is where a traceback says what happened.
func tail(text string) string {
	if text = strings.TrimSpace(text); len(text) <= lastWordsBytes {
		return text
	}
	text = strings.ToValidUTF8(text[len(text)-lastWordsBytes:], "")
	return text[strings.IndexByte(text, '\n')+1:]
}

// takeReported returns the last error that the subprocess has reported, once.
func (j *journal) takeReported() (reported string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	reported, j.reported = j.reported, ""
	return reported
}

func (j *journal) lastWords() string {
	if reported := j.takeReported(); reported != "" {
		return reported
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.stderr
}
