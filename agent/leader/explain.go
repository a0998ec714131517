package leader

import "github.com/thalweg-io/thalweg/migrate/protocol"

// Explain says in plain sentences where a job's time goes, what limits it, what was moved and what would help.
func (l *Leader) Explain(name string) (sentences []string, err error) {
	err = l.observe(name, func(p *protocol.Leader, v protocol.View) { sentences = p.Explain(v, l.Log.State().Events) })
	return sentences, err
}
