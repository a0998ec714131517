package main

import "sync/atomic"

// Go reads the clock through the vDSO, where neither a preloaded library nor a time namespace can shift it, and
// overlaying package time would compile every dependency a second time. So the runtime's pointer to the vDSO's
// clock_gettime is bent to a wrapper. As when a host's clock is set, the monotonic clock does not move.
var (
	skew      atomic.Int64 // seconds
	trueClock uintptr      //nolint:unused // by the assembly
)

// interceptClock reports whether there was a pointer to bend.
func interceptClock() bool
