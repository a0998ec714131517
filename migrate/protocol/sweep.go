package protocol

// Sweep is a replay or a purge of rejects.
type Sweep struct{}
