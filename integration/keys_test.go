package integration

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/internal/transport"
)

func TestKeyRotation(t *testing.T) {
	t.Parallel()
	worker := lab.NodeConfig{Flags: []string{"--no-vote"}}
	r := startRig(t, append(plain(3), worker, worker), "--log-level", "debug")
	napper, sleeper := r.Nodes[3], r.Nodes[4]
	old, err := transport.ReadKeyFile(r.KeyFile)
	must(t, err)
	next := transport.GenerateKey()
	nextFile := r.writeInput("next.key", next.String()+"\n")
	r.awaitVoters(3)

	// One node misses the whole rotation, and one all but its first step.
	r.kill(sleeper)
	requireExit(t, r.try("keys", "use", nextFile), 1)
	r.do("keys", "add", nextFile)
	r.kill(napper)
	r.awaitNodes("two nodes to fail", func(nodes map[string]client.Node) bool {
		return nodes[napper.Name].Status == "failed" && nodes[sleeper.Name].Status == "failed"
	})
	j := r.begin("steady", workload{})
	attempt := j.now().Attempt
	r.do("keys", "use", next.ID())
	oldTap := make(chan error, 1)
	watcher, err := client.New(r.Nodes[1].API, r.Token)
	must(t, err)
	tapping := make(chan client.Tapped, 1<<16)
	go func() {
		oldTap <- watcher.Tap(t.Context(), j.name, "totals", 10, func(t client.Tapped) error { tapping <- t; return nil })
	}()
	<-tapping

	r.Token = next.Token(transport.Admin, 0)
	clear(r.clients)
	requireExit(t, r.try("keys", "remove", r.KeyFile), 1, napper.Name, sleeper.Name, "--force")
	requireExit(t, r.try("keys", "remove", next.ID(), "--force"), 1, "is in use")
	r.do("keys", "remove", r.KeyFile, "--force")
	requireRevoked := func(node *lab.Node) {
		t.Helper()
		stale, err := client.New(node.API, old.Token(transport.Admin, 0))
		must(t, err)
		if _, err = stale.Jobs(patient(t)); !client.HasStatus(err, 401) {
			t.Fatalf("%s answered an old token with %v", node.Name, err)
		}
		requireMention(t, err.Error(), "removed")
	}
	for _, node := range r.awake() {
		requireRevoked(node)
	}
	requireMention(t, (<-oldTap).Error(), "removed")

	r.start(napper)
	requireRevoked(napper)
	r.launch(sleeper)
	await(t, "the node without the key to say so", func() error {
		return unless(bytes.Contains(readFile(t, sleeper.Log), []byte("down during a rotation")), "it has not")
	})
	r.kill(sleeper)
	sleeper.Flags = slices.Concat(sleeper.Flags, []string{"--key-file", nextFile})
	r.start(sleeper)
	var keys client.Keys
	if r.decode(&keys, "keys", "list"); !slices.Equal(keys.Keys, []client.Key{{ID: next.ID(), InUse: true}}) || len(keys.Nodes) != 5 {
		t.Fatalf("the keys are %+v", keys)
	}
	epoch := j.now().Epoch
	if s := r.awaitStatus(j.name, "to commit", func(s client.Status) bool { return s.Epoch > epoch }); s.Attempt != attempt {
		t.Errorf("the rotation restarted the job: %+v", r.events(j.name, "recovered"))
	}

	// The key files still hold the removed key.
	r.kill(r.Nodes...)
	r.start(r.Nodes[:3]...)
	requireRevoked(r.Nodes[0])
	requireMention(t, string(readFile(t, r.Nodes[0].Log)), "put the key in use there")
	r.kill(r.Nodes[:3]...)
	must(t, filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path != r.KeyFile && path != nextFile {
			text := readFile(t, path)
			if bytes.Contains(text, []byte(old.String())) || entry.Name() != "keys.json" && bytes.Contains(text, []byte(next.String())) {
				t.Errorf("%s holds a key", path)
			}
		}
		return err
	}))
}
