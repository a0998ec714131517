package generate

import (
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector/conformance"
)

func TestConforms(t *testing.T) {
	count, rate := int64(conformance.Count), 20_000.0
	for name, phase := range map[string]Phase{"flat out": {Count: &count}, "paced": {Count: &count, Rate: &rate}} {
		t.Run(name, func(t *testing.T) {
			conformance.Source(t, func(*testing.T) conformance.Input {
				return conformance.Input{Config: &Source{Phase: phase}, Field: "seq"}
			})
		})
	}
}
