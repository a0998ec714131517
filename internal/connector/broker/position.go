package broker

import (
	"fmt"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
)

// Position holds the keys that say where a source begins, and whether it may pass over messages that are gone.
type Position struct {
	Start    string `key:"start" doc:"Where a new job begins: earliest, the default, or latest."`
	SkipLost bool   `key:"skip_lost" doc:"Goes on, with a reject, where messages were deleted unread; otherwise the job pauses."`
}

// Check reports whether the keys are valid.
func (p Position) Check() error {
	if p.Start == "" || p.Start == "earliest" || p.Latest() {
		return nil
	}
	return &job.KeyError{Key: "start", Cause: fmt.Sprintf("there is no start %q", p.Start), Fix: "write earliest or latest"}
}

// Latest reports whether a new job leaves out the messages from before it.
func (p Position) Latest() bool { return p.Start == "latest" }

// Skip pauses the job for a loss, unless the keys let it go on from next.
func (p Position) Skip(loss, next string) error {
	if p.SkipLost {
		return nil
	}
	return connector.Pause(fmt.Errorf("%s; to go on from %s, submit the job with skip_lost: true on this source", loss, next))
}
