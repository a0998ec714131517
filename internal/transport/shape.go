package transport

import (
	"encoding/csv"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxRoundTrip = 2 * time.Second

// Shape makes the links between domains slow, so that one host can stand in for several regions.
type Shape struct {
	// RTT is the round trip between any two domains, unless a file gave one for each pair.
	RTT time.Duration
	// BitsPerSecond limits what each node receives from each other domain. 0 is no limit.
	BitsPerSecond float64

	domains []string
	pairs   map[[2]string]time.Duration
}

// ParseShape reads the values of --rtt and --bandwidth. rtt is a duration, or the path of a CSV file with the
// columns src, dst and avg_ms; bandwidth is a rate such as 100Mbit. It returns nil if both are empty.
func ParseShape(rtt, bandwidth string) (*Shape, error) {
	if rtt == "" && bandwidth == "" {
		return nil, nil
	}
	shape := &Shape{}
	var err error
	if bandwidth != "" {
		if shape.BitsPerSecond, err = parseBandwidth(bandwidth); err != nil {
			return nil, err
		}
	}
	if rtt == "" {
		return shape, nil
	}
	if shape.RTT, err = time.ParseDuration(rtt); err != nil {
		if err := shape.readPairs(rtt); err != nil {
			return nil, fmt.Errorf("--rtt %s is neither a duration such as 40ms nor a file of round trips: %w", rtt, err)
		}
	}
	if shape.RTT < 0 || shape.RTT > maxRoundTrip {
		return nil, fmt.Errorf("--rtt %s: a round trip must be between 0 and %s", rtt, maxRoundTrip)
	}
	return shape, nil
}

// Domains returns the domains that the file of round trips names, in its order; none if there was no file.
func (s *Shape) Domains() []string {
	if s == nil {
		return nil
	}
	return slices.Clone(s.domains)
}

// RoundTrip returns the round trip between two domains. A pair listed one way only holds both ways.
func (s *Shape) RoundTrip(from, to string) time.Duration {
	if s == nil || from == to {
		return 0
	}
	if rtt, ok := s.pairs[[2]string{from, to}]; ok {
		return rtt
	}
	if rtt, ok := s.pairs[[2]string{to, from}]; ok {
		return rtt
	}
	return s.RTT
}

var (
	bandwidthPattern = regexp.MustCompile(`^([0-9.]+) ?([kmg]?)(?:bit|bit/s|bps)$`)
	bandwidthScales  = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
)

func parseBandwidth(text string) (float64, error) {
	if match := bandwidthPattern.FindStringSubmatch(strings.ToLower(text)); match != nil {
		if number, err := strconv.ParseFloat(match[1], 64); err == nil && number*bandwidthScales[match[2]] >= 1e3 {
			return number * bandwidthScales[match[2]], nil
		}
	}
	return 0, fmt.Errorf("--bandwidth %s: give a rate of at least 1kbit, such as 500kbit, 100Mbit or 1Gbit", text)
}

func (s *Shape) readPairs(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	reader := csv.NewReader(strings.NewReader(strings.TrimPrefix(string(text), "\ufeff")))
	reader.TrimLeadingSpace = true
	rows, err := reader.ReadAll()
	if err != nil {
		return err
	}
	if len(rows) < 2 {
		return fmt.Errorf("it needs a header and at least one row")
	}
	src, dst, avg := slices.Index(rows[0], "src"), slices.Index(rows[0], "dst"), slices.Index(rows[0], "avg_ms")
	if min(src, dst, avg) < 0 {
		return fmt.Errorf("its header must name the columns src, dst and avg_ms")
	}
	s.pairs = map[[2]string]time.Duration{}
	for i, row := range rows[1:] {
		rtt, err := time.ParseDuration(row[avg] + "ms")
		if err != nil || rtt < 0 || rtt > maxRoundTrip {
			return fmt.Errorf("row %d: avg_ms is %q, not a number from 0 to %d", i+1, row[avg], maxRoundTrip.Milliseconds())
		}
		pair := [2]string{row[src], row[dst]}
		s.pairs[pair] = rtt
		for _, domain := range pair {
			if !slices.Contains(s.domains, domain) {
				s.domains = append(s.domains, domain)
			}
		}
	}
	return nil
}
