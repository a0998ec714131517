package format

import "github.com/thalweg-io/thalweg/internal/tuple"

// fewNames is how many names are quicker to compare in turn than to hash.
const fewNames = 64

// Names numbers the names of one record. It allocates only for a very wide one, which would otherwise take
// quadratic time.
type Names struct {
	list tuple.Column
	// later finds those after the first fewNames.
	later map[string]int
}

// Reset forgets all names.
func (n *Names) Reset() {
	n.list.Reset()
	n.later = nil
}

// Len counts the names.
func (n *Names) Len() int { return n.list.Len() }

// Add gives a copy of the name the next number.
func (n *Names) Add(name []byte) {
	if n.Len() == fewNames {
		n.later = map[string]int{}
	}
	if n.later != nil {
		n.later[string(name)] = n.Len()
	}
	n.list.AppendBytes(tuple.String, name)
}

// Index is a name's number, or -1.
func (n *Names) Index(name []byte) int {
	for i := range min(n.Len(), fewNames) {
		if string(n.list.Bytes(i)) == string(name) {
			return i
		}
	}
	if i, found := n.later[string(name)]; found {
		return i
	}
	return -1
}
