package integration

import (
	"bytes"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
)

func TestDomainsThatAreFarApartFoundOneCluster(t *testing.T) {
	t.Parallel()
	nodes := inDomains("east", "west", "east", "west", "east", "west")
	r := newRig(t, lab.Config{Nodes: nodes, Expect: 3, Flags: []string{"--rtt", "200ms"}})
	r.launch(r.Nodes...)
	r.awaitAlive()
	founders := 0
	for _, node := range r.Nodes {
		await(t, node.Name+" to be ready", func() error { return unless(probe(node.API+"/readyz") == 200, "it is not") })
		founders += bytes.Count(readFile(t, node.Log), []byte("formed a new cluster"))
	}
	if founders != 1 {
		t.Errorf("%d clusters were founded", founders)
	}
}
