package keyed

// A combiner that did not halve its rows stands aside for restFactor times as many, and at least shortestRest.
const restFactor, shortestRest = 16, 1024

// Thrift decides whether a combiner is worth its cost.
type Thrift struct {
	// Taken and Given count the rows in and out since the last Judge.
	Taken, Given int
	resting      int
}

// Rests reports whether some rows should pass as they came.
func (t *Thrift) Rests(rows int) bool {
	if t.resting <= 0 {
		return false
	}
	t.resting -= rows
	return true
}

// Judge is called when the combiner has emitted all that it held.
func (t *Thrift) Judge() {
	if 2*t.Given > t.Taken {
		t.resting = max(restFactor*t.Taken, shortestRest)
	}
	t.Taken, t.Given = 0, 0
}
