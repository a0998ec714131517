package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mattn/go-isatty"
)

// escape writes whatever could steer a terminal, or break a line or a column, as Go would in a string.
func escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

func escapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = escape(lines[i])
	}
	return strings.Join(lines, "\n")
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

// console is stderr, with a line of progress at the bottom if it is a terminal.
type console struct {
	out      io.Writer
	terminal bool

	mu    sync.Mutex
	shown string
}

func newConsole(out io.Writer) *console {
	return &console{out: out, terminal: isTerminal(out) && os.Getenv("TERM") != "dumb"}
}

// progress replaces the line of progress; an empty one removes it.
func (c *console) progress(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.show(text)
}

func (c *console) show(text string) {
	if c.terminal && text != c.shown {
		// Wrapping is off meanwhile, as only one row can be erased.
		fmt.Fprintf(c.out, "\r\x1b[K\x1b[?7l%s\x1b[?7h", escape(text))
		c.shown = text
	}
}

// aside runs write with the line of progress out of the way.
func (c *console) aside(write func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.show("")
	write()
}

func (c *console) say(format string, args ...any) {
	c.aside(func() { fmt.Fprintln(c.out, escapeLines(fmt.Sprintf(format, args...))) })
}

// print writes a command's result: value under --json, and otherwise whatever describe puts on the page.
func (c *cli) print(value any, describe func(*page)) error {
	c.stderr.progress("")
	var text strings.Builder
	if c.json {
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return err
		}
		_, err := fmt.Fprintln(c.stdout, escapeInJSON(strings.TrimSuffix(text.String(), "\n")))
		return err
	}
	p := &page{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	describe(p)
	if err := p.columns.Flush(); err != nil {
		return err
	}
	var trimmed strings.Builder
	for line := range strings.Lines(text.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(c.stdout, trimmed.String())
	return err
}

// result prints a result that takes one line.
func (c *cli) result(value any, format string, args ...any) error {
	return c.print(value, func(p *page) { p.line(format, args...) })
}

// page is text in which neighbouring rows have their columns aligned.
type page struct{ columns *tabwriter.Writer }

func (p *page) line(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = escape(fmt.Sprint(cell))
	}
	fmt.Fprintln(p.columns, strings.Join(texts, "\t"))
}

// escapeInJSON is escape for compact JSON, which stays JSON. An encoder lets C1 controls and the like through.
func escapeInJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
