//go:build !linux || race

package transport

import "io"

// Direct returns p as it is. The race detector learns of order through I/O only from the ordinary calls.
func Direct(p Pollable) io.ReadWriter { return p }
