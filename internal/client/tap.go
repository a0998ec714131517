package client

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// Tapped is one line of a tap.
type Tapped struct {
	Node  string          `json:"node"`
	Task  int             `json:"task"`
	At    time.Time       `json:"at"`
	Tuple json.RawMessage `json:"tuple,omitempty"`
	// OmittedBytes is the size of a tuple that was too large to show.
	OmittedBytes int `json:"omitted_bytes,omitempty"`
}

// tapLine is the longest line of a tap: a tuple at the limit, with every byte escaped.
const tapLine = 1 << 20

// Tap passes a sample of a vertex's tuples to take, at most rate a second, until take or the stream fails.
// If the agent goes away, it turns to the next.
func (c *Client) Tap(ctx context.Context, name, vertex string, rate int, take func(Tapped) error) error {
	path := fmt.Sprintf("%s/tap?vertex=%s&rate=%d", jobPath(name), url.QueryEscape(vertex), rate)
	deadline := time.Now().Add(c.Patience.Unreachable)
	for pace := (pacer{}); ; c.next = (c.next + 1) % len(c.agents) {
		answered, err := c.tapOnce(ctx, path, take)
		if answered {
			deadline = time.Now().Add(restartPatience)
		}
		if !errors.Is(err, ErrUnreachable) || time.Now().After(deadline) {
			return err
		}
		if err := pace.wait(ctx); err != nil {
			return err
		}
	}
}

func (c *Client) tapOnce(ctx context.Context, path string, take func(Tapped) error) (answered bool, err error) {
	a := c.agents[c.next]
	// An agent sends at least a blank line each second, so a long silence means that it is frozen.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(requestTimeout, cancel)
	defer silence.Stop()
	response, err := a.send(ctx, c.token, http.MethodGet, path, nil)
	if err != nil {
		return false, a.unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		problem, _ := io.ReadAll(io.LimitReader(response.Body, tapLine))
		return true, refusal(response, problem)
	}
	lines := bufio.NewScanner(response.Body)
	for lines.Buffer(nil, tapLine); lines.Scan(); silence.Reset(requestTimeout) {
		var line struct {
			Tapped
			Error string
		}
		// What does not parse is a blank line, or the stump of one that was cut off.
		if json.Unmarshal(lines.Bytes(), &line) != nil {
			continue
		} else if line.Error != "" {
			return true, &TapEnd{line.Error}
		} else if err := take(line.Tapped); err != nil {
			return true, err
		}
	}
	return true, a.unreachable(errors.New("the tap broke off"))
}

// TapEnd says why an agent ended a tap.
type TapEnd struct{ Cause string }

func (e *TapEnd) Error() string { return e.Cause }
