package api

import (
	"time"

	"github.com/thalweg-io/thalweg/agent/leader"
)

func (f *fake) Latencies(_ string, since time.Time) (points []leader.LatencyPoint) {
	if at := time.Unix(100, 0); !at.Before(since) {
		points = append(points, leader.LatencyPoint{At: at, P50: time.Millisecond, P99: 3 * time.Millisecond})
	}
	return points
}
