package simulate

import (
	"slices"
	"time"
)

// Replay reads a span of a rate trace, for a live cluster to follow. It gives the rate at each of some evenly
// spaced moments, as a share of the greatest of them.
func Replay(path string, from, span time.Duration, steps int) ([]float64, error) {
	points, err := readRates(path)
	if err != nil {
		return nil, err
	}
	shares := make([]float64, steps)
	for i := range shares {
		for len(points) > 1 && points[1].at <= from.Seconds()+span.Seconds()*float64(i)/float64(steps) {
			points = points[1:]
		}
		shares[i] = points[0].factor
	}
	peak := slices.Max(shares)
	for i := range shares {
		shares[i] /= peak
	}
	return shares, nil
}
