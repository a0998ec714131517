package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

func TestAccess(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(3))
	r.run("WrongKey", testWrongKey)
	r.run("Tokens", testTokens)
	r.run("AllowPath", testAllowPath)
	r.run("Forwarding", testForwarding)
}

func testWrongKey(t *testing.T, r *rig) {
	config := lab.NodeConfig{Name: "stranger", Flags: []string{"--join", r.Nodes[0].Mesh}}
	other := newRig(t, lab.Config{Expect: 3, Nodes: []lab.NodeConfig{config}})
	stranger := other.Nodes[0]
	other.launch(stranger)
	await(t, "the stranger to say why it is refused", func() error {
		log := lab.Tail(stranger.Log, 20)
		return unless(strings.Contains(log, "cluster key"), "its log is:\n%s", log)
	})
	var nodes []client.Node
	if r.decode(&nodes, "nodes"); len(nodes) != 3 {
		t.Fatalf("the nodes are %+v", nodes)
	}
}

func testTokens(t *testing.T, r *rig) {
	read, err := r.Run(patient(t), "token", "--key-file", r.KeyFile, "--role", "read")
	must(t, err)
	readToken, admin := strings.TrimSpace(string(read)), r.Token
	job := writeJob(t, r.prepare("refused", workload{}).text)
	defer func() { r.Token = admin }()
	for _, token := range []string{"", newRig(t, lab.Config{}).Token, readToken} {
		r.Token = token
		for _, node := range r.Nodes {
			_, err := node.Run(patient(t), "submit", job)
			if err == nil {
				t.Fatalf("%s took a job with the token %q", node.Name, token)
			}
			_, stderr, _ := strings.Cut(err.Error(), "exit status")
			requireMention(t, strings.ToLower(stderr), "token")
		}
	}
	var jobs []client.Job
	if r.decode(&jobs, "jobs"); len(jobs) > 0 {
		t.Fatalf("the read token sees %+v", jobs)
	}
}

func testAllowPath(t *testing.T, r *rig) {
	outside := t.TempDir()
	private := filepath.Join(outside, "private.txt")
	must(t, os.WriteFile(private, []byte("private\n"), 0o600))
	must(t, os.WriteFile(r.Dir+"/public.txt", []byte("public\n"), 0o600))
	must(t, os.Symlink(outside, r.Dir+"/folder-link"))
	must(t, os.Symlink(private, r.Dir+"/file-link"))
	must(t, os.Symlink(outside+"/new.json", r.Dir+"/dangling-link"))
	up, err := filepath.Rel(r.Dir, outside)
	must(t, err)
	copyFile := func(name, from, to string) error {
		err := r.try("submit", writeJob(t, fmt.Sprintf(`{name: %s,
  sources: {in: {type: file, path: "%s/%s", format: lines, shared: true}},
  sinks: {out: {type: file, inputs: [in], path: "%[2]s/%[4]s", shared: true, overwrite: true}}}`, name, r.Dir, from, to)))
		if err != nil {
			return err
		}
		return r.try("wait", name)
	}

	must(t, copyFile("allowed", "public.txt", "allowed.json"))
	requireMention(t, string(readFile(t, r.Dir+"/allowed.json")), "public")
	for i, paths := range [][2]string{
		{up + "/private.txt", "leak.json"}, {"folder-link/private.txt", "leak.json"}, {"file-link", "leak.json"},
		{"public.txt", up + "/new.json"}, {"public.txt", "folder-link/new.json"}, {"public.txt", "dangling-link"},
	} {
		requireExit(t, copyFile(fmt.Sprint("escape", i), paths[0], paths[1]), 1, "--allow-path")
	}
	requireExit(t, r.try("savepoint", "allowed", "file://"+r.Dir+"/folder-link/saved"), 1, "--allow-path")
	entries, err := os.ReadDir(outside)
	must(t, err)
	if leak := readFile(t, r.Dir+"/leak.json"); len(entries) != 1 || len(leak) > 0 {
		t.Fatalf("outside are %v, and the jobs read %q", entries, leak)
	}
}

func testForwarding(t *testing.T, r *rig) {
	r.shunned = []*lab.Node{r.leader()}
	j := r.prepare("forwarded", workload{count: 50 * windowSize, flatOut: true}).submit()
	r.shunned = append(r.shunned, r.contact())
	j.endUndisturbed()
	r.do("delete", j.name)
	for _, node := range r.Nodes {
		_, err := node.Run(patient(t), "status", j.name)
		requireExit(t, err, 1, j.name)
	}
}
