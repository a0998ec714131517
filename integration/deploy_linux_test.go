//go:build e2e

package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// program runs a command in a folder, and returns all that it printed.
func program(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, out)
	}
	return string(out)
}

func onlyMatch(t *testing.T, pattern string) string {
	t.Helper()
	matches, err := filepath.Glob(pattern)
	must(t, err)
	must(t, unless(len(matches) == 1, "%s matches %v", pattern, matches))
	return matches[0]
}

// The builds would starve the clusters of other tests, so this one does not run beside them.
func TestInstalling(t *testing.T) {
	dist, unpacked, bin := t.TempDir(), t.TempDir(), t.TempDir()
	program(t, "..", "env", "DIST="+dist, "deploy/package.sh", "linux/"+runtime.GOARCH)
	deb := onlyMatch(t, dist+"/*.deb")
	program(t, dist, "sha256sum", "--check", "SHA256SUMS")
	requireMention(t, program(t, dist, "rpm", "--query", "--list", onlyMatch(t, dist+"/*.rpm")), "/usr/bin/thalweg", "thalweg.service")
	requireMention(t, program(t, dist, "tar", "-tf", onlyMatch(t, dist+"/*.tar.gz")), "thalweg\n", "examples/wordcount.yaml")
	program(t, unpacked, "dpkg-deb", "--extract", deb, ".")
	clone := cloneTree(t)

	t.Run("Unit", func(t *testing.T) {
		unit := readFile(t, unpacked+"/usr/lib/systemd/system/thalweg.service")
		unit = bytes.Replace(unit, []byte("=/usr/bin/"), []byte("="+unpacked+"/usr/bin/"), 1)
		must(t, os.WriteFile(unpacked+"/thalweg.service", unit, 0o600))
		if report := program(t, unpacked, "systemd-analyze", "verify", "./thalweg.service"); strings.Contains(report, "thalweg.service:") {
			t.Error(report)
		}
		program(t, unpacked, "systemd-analyze", "security", "--offline=true", "--threshold=20", "./thalweg.service")
	})
	t.Run("Provisioning", func(t *testing.T) { testProvisioning(t, deb, unpacked+"/usr/bin/thalweg") })
	// With these flags, Go reuses what it compiled for the package.
	env := []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath", "GOBIN=" + bin, "PATH=" + bin + ":" + os.Getenv("PATH")}
	program(t, clone, slices.Concat([]string{"env"}, env, []string{"go", "install", "./cmd/thalweg"})...)
	must(t, os.Rename(bin+"/thalweg", dist+"/thalweg"))

	t.Run("Readme", func(t *testing.T) {
		t.Parallel()
		follow(t, "../README.md", clone, env...)
	})
	for origin, binary := range map[string]string{"Package": unpacked + "/usr/bin/thalweg", "Clone": dist + "/thalweg"} {
		t.Run("DemoFrom"+origin, func(t *testing.T) {
			t.Parallel()
			requireMention(t, program(t, t.TempDir(), binary, "demo"), "http://127.0.0.1:")
		})
	}
}

// cloneTree commits this tree, which need not be a repository, to a new one, and returns a clone of that.
func cloneTree(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	program(t, dir, "git", "init", "--bare", "origin.git")
	git := []string{"git", "--git-dir", dir + "/origin.git", "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@localhost"}
	program(t, "..", append(git, "add", "--all")...)
	program(t, "..", append(git, "commit", "--no-gpg-sign", "--message", "The tree under test")...)
	program(t, dir, "git", "clone", "file://"+dir+"/origin.git", "clone")
	return dir + "/clone"
}

func testProvisioning(t *testing.T, deb, binary string) {
	dir, n := t.TempDir(), newNetwork(t, 3, 0)
	key := dir + "/cluster.key"
	must(t, os.WriteFile(key, []byte(program(t, dir, binary, "keygen")), 0o600))
	for i := range 3 {
		name := fmt.Sprint("host", i)
		log := filepath.Join(dir, name+".log")
		host, err := lab.StartProcess(log, nil, append(n.stations[i].enter(),
			"unshare", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc", "testdata/host.sh", filepath.Join(dir, name), name,
			"../deploy/provision.sh", deb, key, "--expect", "3", "--domain", fmt.Sprint("site-", i), "--label", "owner=it's ours",
			"--join", address(0)+":7421,"+address(1)+":7421", "--join", address(2)+":7421")...)
		must(t, err)
		t.Cleanup(func() {
			if host.Kill(); t.Failed() {
				t.Logf("--- %s\n%s", name, readFile(t, log))
			}
		})
	}
	token := "THALWEG_TOKEN=" + strings.TrimSpace(program(t, dir, binary, "token", "--key-file", key, "--role", "admin"))
	onHost := func(i int, args ...string) []string {
		return slices.Concat(n.stations[i].enter(), []string{"env", token, binary}, args)
	}
	await(t, "three agents with a vote", func() error {
		argv := onHost(2, "nodes", "--json")
		out, _ := exec.Command(argv[0], argv[1:]...).Output() // empty until the agent listens
		var nodes []client.Node
		if err := json.Unmarshal(out, &nodes); err != nil {
			return err
		}
		return unless(len(slices.DeleteFunc(nodes, func(n client.Node) bool { return !n.Voter })) == 3, "%s", out)
	})

	program(t, dir, onHost(1, "submit", writeJob(t, `
name: sum
sources:
  numbers: {type: generate, count: 1000, node: host1}
operators:
  total: {type: aggregate, inputs: [numbers], values: {sum: sum(seq)}, emit: final, node: host2}
sinks:
  out: {type: file, inputs: [total], path: /srv/thalweg/sum.jsonl, node: host0}`))...)
	program(t, dir, onHost(0, "wait", "sum", "--timeout", patience.String())...)
	output := dir + "/host0/srv/thalweg/sum.jsonl"
	requireMention(t, string(readFile(t, output)), `{"sum":499500}`)
	info, err := os.Stat(output)
	must(t, err)
	must(t, unless(info.Sys().(*syscall.Stat_t).Uid != 0, "the agent runs as root"))
}

func TestDeploymentFilesAreValid(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	program(t, "..", "env", "VAGRANT_CHECKPOINT_DISABLE=1", "VAGRANT_HOME="+home, "VAGRANT_DOTFILE_PATH="+home+"/project",
		"vagrant", "validate", "--ignore-provider")
	requireMention(t, program(t, "..", "docker-compose", "--file", "deploy/compose.yaml", "config"), "THALWEG_JOIN")
	program(t, "..", "kubernetes-validate", "--strict", "deploy/kubernetes.yaml")
}
