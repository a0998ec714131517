package simulate

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/transport"
)

const maxRoundTrip = 2 * time.Second

// ParseShape reads the values of --rtt and --bandwidth. rtt is a duration, or the path of a CSV file with the
// columns src, dst and avg_ms; bandwidth is a rate such as 100Mbit. It returns nil if both are empty.
func ParseShape(rtt, bandwidth string) (shape *transport.Shape, err error) {
	if rtt == "" && bandwidth == "" {
		return nil, nil
	}
	shape = &transport.Shape{}
	if rtt != "" {
		if shape.RTT, err = time.ParseDuration(rtt); err != nil {
			if shape, err = readRoundTrips(rtt); err != nil {
				return nil, fmt.Errorf("--rtt %s is neither a duration such as 40ms nor a file of round trips: %w", rtt, err)
			}
		}
		if shape.RTT < 0 || shape.RTT > maxRoundTrip {
			return nil, fmt.Errorf("--rtt %s: a round trip must be between 0 and %s", rtt, maxRoundTrip)
		}
	}
	if bandwidth != "" {
		if shape.BitsPerSecond = bitsPerSecond(bandwidth); shape.BitsPerSecond == 0 {
			return nil, fmt.Errorf("--bandwidth %s: give a rate of at least 1kbit, such as 500kbit, 100Mbit or 1Gbit", bandwidth)
		}
	}
	return shape, nil
}

var (
	bandwidthPattern = regexp.MustCompile(`^([0-9.]+) ?([kmg]?)(?:bit|bit/s|bps)$`)
	bandwidthScales  = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
)

// bitsPerSecond is 0 for what is not a bandwidth of 1 kbit/s or more.
func bitsPerSecond(text string) float64 {
	if match := bandwidthPattern.FindStringSubmatch(strings.ToLower(text)); match != nil {
		if number, err := strconv.ParseFloat(match[1], 64); err == nil && number*bandwidthScales[match[2]] >= 1e3 {
			return number * bandwidthScales[match[2]]
		}
	}
	return 0
}

func readRoundTrips(path string) (*transport.Shape, error) {
	rows, err := readTable(path, job.Mapping[string]{{Key: "src", Value: "string"}, {Key: "dst", Value: "string"}, {Key: "avg_ms", Value: "float"}})
	if err != nil {
		return nil, err
	}
	shape := &transport.Shape{}
	for _, row := range rows {
		ms := row.Cells[2].Float()
		if !(ms >= 0 && ms <= float64(maxRoundTrip.Milliseconds())) {
			return nil, fmt.Errorf("%s:%d: avg_ms is %v, not a number from 0 to %d", path, row.Line, ms, maxRoundTrip.Milliseconds())
		}
		shape.SetRoundTrip(string(row.Cells[0].Bytes), string(row.Cells[1].Bytes), time.Duration(ms*float64(time.Millisecond)).Round(time.Microsecond))
	}
	return shape, nil
}
