package engine

// Taps holds the taps on a job.
type Taps struct{}

type replaying struct{}
