package engine

import (
	"sync/atomic"

	"github.com/thalweg-io/thalweg/internal/cluster"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// search watches a task's output for fields that a later vertex names, and that no tuple may turn out to have,
// as when a name is misspelt. It looks at a column only until it has found the field.
type search struct {
	reader string
	sought []Sought
	found  []atomic.Bool
	begun  atomic.Bool
}

func (t *task) addSearch(reader *Vertex, edge *Edge) {
	if len(edge.Sought) == 0 {
		return
	}
	s, columns := &search{reader: reader.Name, sought: edge.Sought, found: make([]atomic.Bool, len(edge.Sought))}, []int{}
	for _, sought := range edge.Sought {
		columns = append(columns, sought.Column)
	}
	t.addOutput(&Edge{Columns: columns}, s)
}

func (s *search) process(b *tuple.Batch) {
	for i := range s.found {
		if !s.found[i].Load() && s.sought[i].Present(&b.Columns[i]) {
			s.found[i].Store(true)
		}
	}
	if !s.begun.Load() {
		s.begun.Store(true)
	}
}

func (*search) advance(int64) {}
func (*search) setIdle(bool)  {}

// reportSearches adds what the task's output has shown to the flows of its readers. Any goroutine may call it.
func (t *task) reportSearches(flows map[string]cluster.Flow) {
	for _, out := range t.outputs {
		if s, searches := out.receiver.(*search); searches && s.begun.Load() {
			found := map[string]bool{}
			for i, sought := range s.sought {
				found[sought.Field] = found[sought.Field] || s.found[i].Load()
			}
			flows[s.reader] = flows[s.reader].Plus(cluster.Flow{Found: found})
		}
	}
}
