package multilang

// looseEmits holds what a bolt emits without anchors, so that another try of a tuple does not repeat it.
//
// Such an emit is most likely for the tuple that the bolt answers next. But some bolts ack first and emit after, and
// what they emit must not be lost with a neighbour. So what precedes a failure is set aside until the other tries,
// each of which follows a heartbeat, have shown which kind of bolt this is.
type looseEmits struct {
	// loose came since the last answer or heartbeat, and disputed just before a failure.
	loose, disputed []*emitted
	// answered is set if a tuple has been since the last heartbeat.
	answered bool
	// leads is set once the bolt has surely emitted before its answer, and trails once it has after.
	leads, trails bool
}

// claimLoose is called when a tuple's try ends.
func (b *bolt) claimLoose(acked bool) {
	b.leads = b.leads || len(b.loose) > 0 && !b.answered
	if b.answered = true; acked || b.trails {
		b.loose = b.letGo(b.loose, true)
	} else {
		b.disputed, b.loose = append(b.disputed, b.loose...), b.loose[:0]
	}
}

// passLoose is called when the bolt has gone on to a heartbeat, and has thus not failed over what it emitted.
func (b *bolt) passLoose() {
	b.trails = b.trails || len(b.loose) > 0 && b.answered && !b.ticked
	b.loose, b.answered = b.letGo(b.loose, true), false
}

// settleLoose lets go of what no tuple is left to answer for.
func (b *bolt) settleLoose() {
	if len(b.disputed) > 0 && len(b.again) == 0 && (b.trying == 0 || b.inFlight == 0) {
		b.disputed = b.letGo(b.disputed, b.trails || !b.leads)
	}
	if len(b.loose) > 0 && b.inFlight == 0 {
		b.trails = b.trails || !b.ticked
		b.loose = b.letGo(b.loose, true)
	}
}

// shedLoose is called when the bolt has emitted too much. Left on the account, that would fail the next tuple too.
// It is dropped if it is surely for a tuple that will be tried again, and otherwise stays to be judged as usual.
func (b *bolt) shedLoose() {
	if !b.trails && b.inFlight > 0 && (b.leads || !b.answered) {
		b.leads = b.leads || len(b.loose) > 0
		b.loose = b.letGo(b.loose, false)
	}
	for _, e := range b.loose {
		b.heldBytes, e.charged = b.heldBytes-e.charged, 0
	}
}

// letGo returns the list emptied.
func (b *bolt) letGo(emits []*emitted, leave bool) []*emitted {
	for _, e := range emits {
		if leave {
			b.write(e)
		}
		b.recycle(e)
	}
	return emits[:0]
}
