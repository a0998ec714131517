package custom

import (
	"time"

	"github.com/thalweg-io/thalweg/internal/operator"
	api "github.com/thalweg-io/thalweg/sdk/operator"
)

// ConfigureStateless returns the config of an operator whose keys are filled in already.
func ConfigureStateless[In, Out any](code api.Stateless[In, Out]) (operator.Config, error) {
	s, err := shapesOf[In, Out](code)
	if err != nil {
		return nil, err
	}
	return &statelessConfig[In, Out]{s, code}, check(code)
}

// ConfigureKeyed is ConfigureStateless for a keyed operator, whose wall-clock timers follow now.
func ConfigureKeyed[In, State, Out any](code api.Keyed[In, State, Out], key []string, now func() time.Time) (operator.Config, error) {
	c, err := newKeyedConfig(code, now)
	if err != nil {
		return nil, err
	}
	c.Key = key
	return &c, check(code)
}
