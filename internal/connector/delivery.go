package connector

import (
	"fmt"

	"github.com/thalweg-io/thalweg/internal/job"
)

// The values of a sink's key delivery.
const ExactlyOnce, AtLeastOnce = "exactly-once", "at-least-once"

// CheckDelivery reports whether the key delivery is absent or has one of its values.
func CheckDelivery(delivery string) error {
	if delivery == "" || delivery == ExactlyOnce || delivery == AtLeastOnce {
		return nil
	}
	return &job.KeyError{Key: "delivery", Cause: fmt.Sprintf("there is no delivery %q", delivery),
		Fix: "write exactly-once or at-least-once"}
}
