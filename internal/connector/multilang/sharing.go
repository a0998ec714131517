package multilang

// sharing holds back the acks of tuples that share an emit, as those of a batch do, until each has its answer.
// Otherwise a crash among the acks would let the emit leave, and also have the rest of its tuples counted again.
type sharing struct {
	// halfAnswered counts the emits of which only some anchors have an answer.
	halfAnswered int
	deferred     []*tracked
}

// countAnswer reports whether a tuple shares an emit with another.
func (s *sharing) countAnswer(t *tracked) (shares bool) {
	for _, e := range t.emits {
		if e.anchors < 2 {
			continue
		}
		shares = true
		if e.answers++; e.answers == 1 {
			s.halfAnswered++
		} else if e.answers == e.anchors {
			s.halfAnswered--
		}
	}
	return shares
}

func (b *bolt) acceptDeferred() {
	if b.halfAnswered > 0 {
		return
	}
	for _, t := range b.deferred {
		b.accept(t, t.state)
	}
	b.deferred = b.deferred[:0]
}

func (b *bolt) retryDeferred() {
	for _, t := range b.deferred {
		b.forget(t)
		b.retry(t)
	}
	b.deferred = b.deferred[:0]
}
