package transport

import (
	"slices"
	"time"
)

// Shape makes the links between domains slow, so that one host can stand in for several regions.
type Shape struct {
	// RTT is the round trip between any two domains that have none of their own.
	RTT time.Duration
	// BitsPerSecond limits what each node receives from each other domain. 0 is no limit.
	BitsPerSecond float64

	domains []string
	pairs   map[[2]string]time.Duration
}

// SetRoundTrip gives two domains a round trip of their own. It holds both ways unless the reverse is set too.
func (s *Shape) SetRoundTrip(from, to string, rtt time.Duration) {
	if s.pairs == nil {
		s.pairs = map[[2]string]time.Duration{}
	}
	s.pairs[[2]string{from, to}] = rtt
	for _, domain := range []string{from, to} {
		if !slices.Contains(s.domains, domain) {
			s.domains = append(s.domains, domain)
		}
	}
}

// Domains returns those that have a round trip of their own, in the order that they were first given one.
func (s *Shape) Domains() []string {
	if s == nil {
		return nil
	}
	return slices.Clone(s.domains)
}

// RoundTrip returns the round trip between two domains.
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
