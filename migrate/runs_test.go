package migrate

import (
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/compile"
	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/migrate/protocol"
)

func TestStateOfAnotherSignatureIsNotRun(t *testing.T) {
	file, err := job.Parse([]byte(`
name: j
sources: {in: {type: generate}}
operators: {once: {type: dedupe, inputs: [in], key: [seq], within: 1m}}
sinks: {out: {type: discard, inputs: [once]}}
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	graph, err := compile.Compile(file.Job, connector.OneProcess)
	if err != nil {
		t.Fatal(err)
	}
	program := protocol.Program{Spec: file.Job.Encode(), Demands: graph.Demands()}
	program.Demands[1].Signature += " of a later release"
	p := newPart(t.Context(), NewNode(Config{Setting: connector.OneProcess}), &protocol.Job{})
	defer p.cancel()
	r := p.startRun(protocol.Run{Program: program})
	if r.Run != nil || !strings.HasPrefix(r.refusal.Error(), "once: its state has a format") {
		t.Errorf("got %v", r.refusal)
	}
}
